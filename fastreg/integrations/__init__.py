"""fastreg for other libraries. Each is imported only by its own module."""
