"""What one piece of work has seen of buckets, so that it asks nothing twice.

A view is never refreshed. It lasts for one survey of the data, or for one short command.
"""

import contextlib
import itertools
import posixpath
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from histoline.common import buckets
from histoline.common.bucket_faults import RefusedError
from histoline.common.bucket_stores import Stored, split_url
from histoline.common.parallel import map_in_threads

type Level = dict[str, Stored | None]  # A folder's entries by name. None is a subfolder.

SOUGHT_PER_SCAN = 5000
_CURRENT = ContextVar["View | None"]("view", default=None)


class View:
    def __init__(self, cache: Path | None = None) -> None:
        self.cache = cache
        self._levels: dict[str, Level] = {}
        self._listed: dict[str, list[str]] = {}  # By folder: the URLs that no path can spell.
        self._found: dict[str, Stored | None] = {}

    def take(self, objects: Iterable[Stored]) -> None:
        """From here on, these are all that their folders hold."""
        for each in objects:
            folder, _, name = each.url.rpartition("/")
            self._levels.setdefault(folder, {})[name] = each

    def list_below(self, folder: str) -> list[str]:
        """Lists at any depth. Returns the URLs with two slashes together, which it leaves out."""
        if (root := self._root_of(folder)) is None:
            levels, odd = defaultdict[str, Level](dict), list[str]()
            for each in buckets.list_objects(root := folder):
                if "//" in each.url[len(folder) :]:
                    odd.append(each.url)
                else:
                    _enter(each, folder, levels)
            self._levels |= levels
            self._listed[folder] = odd
        return [url for url in self._listed[root] if url.startswith(f"{folder}/")]

    def level(self, folder: str) -> Level:
        if (level := self._known_level(folder)) is None:
            page, start = buckets.list_level(folder), len(folder) + 1
            level = self._levels[folder] = {each.url[start:]: each for each in page.objects}
            level |= {url[start:]: None for url in page.folders if url[start:]}
        return level

    def is_folder(self, url: str) -> bool:
        above, _, name = url.rpartition("/")
        if (level := self._known_level(above)) is not None:
            return level.get(name, False) is None
        if (level := self._known_level(url)) is not None:
            return bool(level)
        if self._found.get(url):
            return False
        page = buckets.list_page(url)
        return bool(page.objects or page.token)

    def stored(self, url: str) -> Stored | None:
        folder, _, name = url.rpartition("/")
        if (level := self._known_level(folder)) is not None:
            return level.get(name)
        if url not in self._found:
            self._found[url] = buckets.describe(url)
        return self._found[url]

    def look_up(self, urls: Iterable[str]) -> None:
        """Finds many objects by listing, with no more pages than objects however full a bucket."""
        by_bucket = _grouped(self._unknown(urls), depth=2)
        scans = [part for own in by_bucket for part in itertools.batched(own, SOUGHT_PER_SCAN)]
        list(map_in_threads(lambda own: self._scan(own, deep=True), scans, buckets.AT_ONCE))
        # Not every server lists subfolders in the keys' order, or lets their parent be listed.
        by_folder = _grouped(self._unknown(itertools.chain(*scans)), depth=-1)
        list(map_in_threads(lambda own: self._scan(own, deep=False), by_folder, buckets.AT_ONCE))
        rest = self._unknown(itertools.chain(*by_folder))  # These may be read, but not listed.
        list(map_in_threads(self.stored, rest, buckets.AT_ONCE))

    def _scan(self, urls: Iterable[str], *, deep: bool) -> None:
        """Each page starts just before the next of these sorted URLs."""
        left, sought, token = deque(urls), set(urls), None
        folder = posixpath.commonprefix([left[0], left[-1]]).rpartition("/")[0]
        with contextlib.suppress(RefusedError):
            while left:
                after = split_url(left[0])[2][:-1]
                page = buckets.list_page(folder, deep=deep, after=after, token=token)
                self._found.update({each.url: each for each in page.objects if each.url in sought})
                if not page.token:
                    break
                last = max((each.url for each in page.objects), default="")
                token = page.token if last < left[0] else None
                while left and left[0] <= last:
                    left.popleft()
            if not deep:
                self._found.update(dict.fromkeys(self._unknown(sought)))

    def _unknown(self, urls: Iterable[str]) -> list[str]:
        return sorted(
            url
            for url in set(urls)
            if url not in self._found and self._known_level(url.rpartition("/")[0]) is None
        )

    def _known_level(self, folder: str) -> Level | None:
        if folder in self._levels:
            return self._levels[folder]
        return None if self._root_of(folder) is None else {}

    def _root_of(self, folder: str) -> str | None:
        """The listed folder that holds this one."""
        while "/" in folder and folder not in self._listed:
            folder = folder.rpartition("/")[0]
        return folder if folder in self._listed else None


@contextlib.contextmanager
def viewing(cache: Path | None = None) -> Iterator[View]:
    """Paths that this thread makes within the block share a new view."""
    token = _CURRENT.set(view := View(cache))
    try:
        yield view
    finally:
        _CURRENT.reset(token)


def current_view() -> View:
    return _CURRENT.get() or View()


def _enter(stored: Stored, root: str, levels: dict[str, Level]) -> None:
    """Some programs mark a folder with an empty object of its name. The folder counts."""
    folder, _, name = stored.url.rpartition("/")
    levels[folder].setdefault(name, stored)
    while folder != root:
        folder, _, name = folder.rpartition("/")
        levels[folder][name] = None


def _grouped(urls: list[str], depth: int) -> list[list[str]]:
    groups = defaultdict(list)
    for url in urls:
        split_url(url)
        groups[tuple(url.replace("://", "/").split("/")[:depth])].append(url)
    return list(groups.values())
