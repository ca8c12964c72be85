"""Kernels for NVIDIA GPUs, all from routines that torch ships."""
