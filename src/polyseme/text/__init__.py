"""From texts to packed token ids. Nothing here imports torch."""
