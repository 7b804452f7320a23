"""From a sample to an estimate."""
