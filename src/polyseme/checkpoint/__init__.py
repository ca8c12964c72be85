"""Model folders: finding them, and their files to and from named tensors."""
