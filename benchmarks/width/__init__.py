"""Polyseme beside tuned transformers, across commands, sizes, lengths, languages, families and tasks."""
