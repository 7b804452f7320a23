"""The sizes past which input is refused."""

# A fit holds several k × k matrices, of 200 MB each at this width.
MAX_COLUMNS = 5000
