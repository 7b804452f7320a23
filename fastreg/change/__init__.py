"""Tests of structural change: between known groups, and at an unknown date."""
