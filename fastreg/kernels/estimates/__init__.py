"""What a solver returns, and what follows from it row by row."""
