"""The user's columns and labels, from any library."""
