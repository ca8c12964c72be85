"""A model behind HTTP. One thread speaks to clients, and another runs the model on their work in shared batches."""
