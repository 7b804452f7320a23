"""From the user's arrays, frames and formulas to column descriptors."""
