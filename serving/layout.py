"""The names in a folder of versions. Servers ignore those that are not numbers."""

STAGING, WITHDRAWN = ".staging", ".withdrawn"


def is_number(name: str) -> bool:
    return name.isascii() and name.isdecimal()
