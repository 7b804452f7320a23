"""Summaries, comparisons and plots."""
