"""Covariances, tests, predictions and effects, computed from an estimate."""
