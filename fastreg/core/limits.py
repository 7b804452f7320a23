"""The sizes past which input is refused."""

# A fit holds several k × k matrices, of 200 MB each at this width.
MAX_COLUMNS = 5000
# A penalised fit holds only vectors, some dozens of them, of 130 MB each at this width.
MAX_PENALIZED_COLUMNS = 2**24 + 1
