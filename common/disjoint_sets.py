"""Sets that can be merged. SciPy's come with its linear algebra, which `predict` would wait for."""

from collections.abc import Hashable


class DisjointSets[Item: Hashable]:
    """An item is a set of its own from when it is first named."""

    def __init__(self) -> None:
        self._members: dict[Item, list[Item]] = {}  # One list for all the items of a set.

    def __contains__(self, item: Item) -> bool:
        return item in self._members

    def __getitem__(self, item: Item) -> Item:
        """The one that stands for its set, until that is merged again."""
        return self._set_of(item)[0]

    def merge(self, one: Item, other: Item) -> None:
        smaller, larger = sorted([self._set_of(other), self._set_of(one)], key=len)
        if smaller is not larger:
            larger += smaller
            self._members |= dict.fromkeys(smaller, larger)

    def sizes(self) -> list[int]:
        return [len(members) for item, members in self._members.items() if item == members[0]]

    def _set_of(self, item: Item) -> list[Item]:
        return self._members.setdefault(item, [item])
