"""Fine-tuning on few labelled rows, beside SetFit and fastText."""
