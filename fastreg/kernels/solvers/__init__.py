"""From rows to coefficients."""
