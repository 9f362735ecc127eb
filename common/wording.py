"""Counts and figures, as messages give them."""

from collections.abc import Sequence

# Figures closer than this differ only by the rounding of floats, and the gate takes them as equal.
SAME_WITHIN = 1e-9
MOST_PLACES = 9
# An interval narrower than this, in whole percents, could seem to miss its own figure.
NARROW = 0.1


def counted(count: int, one: str, many: str = "") -> str:
    """`1 run`, `1,200 runs`; or, with a verb, `counted(n, "run has", "runs have")`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few."""
    return ", ".join(names[:most]) + f", and {len(names) - most:,} more" * (len(names) > most)


def compared(*figures: float, style: str = "%", places: int = 1) -> list[str]:
    """With as many further decimal places as it takes for those that differ to look different.

    `style` is `%` for shares, or `f` for plain numbers.
    """
    pairs = [(a, b) for a in figures for b in figures if a - b > SAME_WITHIN]
    formats = [f"z.{each}{style}" for each in range(places, MOST_PLACES + 1)]
    enough = (form for form in formats if all(f"{a:{form}}" != f"{b:{form}}" for a, b in pairs))
    chosen = next(enough, formats[-1])
    return [f"{figure:{chosen}}" for figure in figures]


def span(interval: tuple[float, float], style: str = "%") -> str:
    low, high = interval
    places = (0 if style == "%" else 2) + (high - low < NARROW)
    return " to ".join(compared(low, high, style=style, places=places))
