"""Maximum likelihood over the coefficients and the absorbed effects jointly."""
