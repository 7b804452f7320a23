"""The sample of one fit, and its rows as the kernels read them."""
