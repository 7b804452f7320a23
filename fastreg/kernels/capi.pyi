table: object
addresses: dict[str, int]
