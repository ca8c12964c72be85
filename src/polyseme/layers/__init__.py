"""The parts of a Transformer, on packed tokens. They hold weights and no per-call state."""
