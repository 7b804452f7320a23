"""From the text of a formula, or a matrix, to column descriptors."""
