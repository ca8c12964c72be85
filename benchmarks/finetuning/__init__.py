"""Whole fine-tuning commands, beside three epochs of transformers."""
