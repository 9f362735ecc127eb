"""Which numbered folders in a bucket are versions, and which are only part of a move."""

from collections import defaultdict

from histoline.model.export.info import GRAPH_FILE
from histoline.serving.bucket.place import BucketPlace
from histoline.serving.layout import STAGING, WITHDRAWN, is_number


def base_of(shelf: BucketPlace) -> BucketPlace:
    return shelf.parent if shelf.name in (STAGING, WITHDRAWN) else shelf


class Contents:
    """From one listing of a model's folder of versions."""

    def __init__(self, base: BucketPlace) -> None:
        self._base, self._files = base, defaultdict[BucketPlace, set[str]](set)
        for path in base.objects():
            parts = path.split("/")
            shelf = base / parts.pop(0) if parts[0] in (STAGING, WITHDRAWN) else base
            if len(parts) > 1 and is_number(parts[0]):
                self._files[shelf / parts[0]].add("/".join(parts[1:]))

    def versions_on(self, shelf: BucketPlace) -> list[BucketPlace]:
        return [e for e in self._files if e.parent == shelf and not self._is_unfinished(e)]

    def leftovers(self) -> list[BucketPlace]:
        """The staged ones come last, since they are what marks the others as unfinished."""
        staged = [each for each in self._files if each.parent.name == STAGING]
        return [e for e in self._files if e not in staged and self._is_unfinished(e)] + staged

    def _is_unfinished(self, folder: BucketPlace) -> bool:
        """A move writes the graph last and deletes it first, so its other end has the graph."""
        shelves = self._base, self._base / STAGING, self._base / WITHDRAWN
        ends = (self._files.get(shelf / folder.name, ()) for shelf in shelves)
        return GRAPH_FILE not in self._files[folder] and any(GRAPH_FILE in end for end in ends)
