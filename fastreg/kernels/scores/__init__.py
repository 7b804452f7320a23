"""Sums of scores, for covariances and marginal effects."""
