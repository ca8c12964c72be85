"""The operations that a block is made of. Only this package knows hardware and precision."""
