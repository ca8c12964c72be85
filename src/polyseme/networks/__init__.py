"""Backbones and heads, built from a spec."""
