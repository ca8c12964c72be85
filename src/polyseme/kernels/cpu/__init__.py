"""The tuned CPU kernel set: library matrix multiplies, with everything between them compiled by numba."""
