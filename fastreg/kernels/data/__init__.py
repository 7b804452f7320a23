"""Columns, tiles and passes over the rows."""
