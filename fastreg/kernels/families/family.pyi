DISTRIBUTIONS: tuple[str, ...]
