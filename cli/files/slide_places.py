"""Gives each slide its folder in DIR, and the same one in the next command."""

import os
import re
from collections import defaultdict
from pathlib import Path

from histoline.cli.files import slide_kinds as kinds
from histoline.cli.files.slide_folder import LEFTOVER, holds_another, numbered, stem_for
from histoline.common.bucket_paths import real_location
from histoline.common.locations import is_url
from histoline.pipeline.outputs import LOCK_FILE
from histoline.serving.slides.results import (
    EMBEDDINGS_FOLDER,
    SLIDES_FILE,
    TOP_FOLDER,
    FinishedSlide,
)

OWN_NAMES = {*kinds.BY_NAME, TOP_FOLDER, LOCK_FILE}
# Leaves room for a number and `.h5`, in the 255 bytes that most disks allow.
MOST_BYTES = 240


class Places:
    def __init__(self, results: Path) -> None:
        self._results = results
        self._by_file: dict[str, Path] = {}
        self._moved: dict[tuple[str, str], list[Path]] = defaultdict(list)  # By name and content.
        self._names: dict[Path, str] = {}
        # Without case, which many disks ignore.
        self._taken = {*OWN_NAMES, EMBEDDINGS_FOLDER, SLIDES_FILE}

    def add(self, slide: FinishedSlide) -> None:
        known, beside = map(real_location, [slide.file, slide.folder / slide.record.relative_file])
        self._by_file[known] = slide.folder
        # A bucket is not asked about slides that this command may not name.
        if not (is_url(known) or os.path.exists(known)) or (
            beside != known and os.path.exists(beside)
        ):
            self._moved[slide.file.name, slide.record.fingerprint].append(slide.folder)
        is_alone = slide.folder == self._results
        self._take(slide.folder, _name_for(slide.file) if is_alone else slide.folder.name)

    def known(self, file: Path) -> Path | None:
        return self._by_file.get(real_location(file))

    def find(self, file: Path, fingerprint: str) -> Path:
        """A slide that has been moved, or copied with its results, keeps its folder."""
        if folder := self.known(file):
            return folder
        if folders := self._moved.get((file.name, fingerprint)):
            return folders.pop(0)
        name = next(name for name in numbered(_name_for(file)) if self._is_free(name, file))
        return self._take(self._results / name, name)

    def embeddings_of(self, folder: Path, file: Path) -> Path:
        name = self._names.get(folder) or _name_for(file)
        return self._results / EMBEDDINGS_FOLDER / f"{name}.h5"

    def _take(self, folder: Path, name: str) -> Path:
        self._names[folder] = name
        self._taken.add(name.casefold())
        return folder

    def _is_free(self, name: str, file: Path) -> bool:
        """Not a folder of the user's, such as the one beside an MRXS file."""
        folder = self._results / name
        if name.casefold() in self._taken:
            return False
        if not os.path.lexists(folder):
            return True
        if not (folder.is_dir() and os.access(folder, os.R_OK)):
            return False
        is_ours = all(each in OWN_NAMES or LEFTOVER.fullmatch(each) for each in os.listdir(folder))
        return is_ours and not holds_another(folder, file)


def _name_for(slide: Path) -> str:
    """Not hidden, and allowed on Windows too."""
    name = re.sub(r'^[. ]+|[. ]+$|[\x00-\x1f<>:"/\\|?*]', "_", stem_for(slide))
    return name.encode(errors="replace")[:MOST_BYTES].decode(errors="ignore").replace("?", "_")
