"""Vector leaves, BLAS and double-double arithmetic."""
