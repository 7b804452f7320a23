"""Summaries, comparisons, plots and saved files, from an estimate."""
