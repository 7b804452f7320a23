"""Errors, statuses and settings that every layer uses."""
