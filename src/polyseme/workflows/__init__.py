"""Whole jobs, from a user's files to a saved result."""
