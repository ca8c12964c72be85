"""Files and frames as people keep them, turned into texts and labels, and results written back."""
