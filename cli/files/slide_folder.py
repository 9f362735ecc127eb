"""The folder of one slide's results, which are replaced together, and by that slide's alone."""

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from histoline.cli.files.origins import marked_png, open_png, origin, origin_of
from histoline.common.errors import InputError
from histoline.pipeline.outputs import (
    Kind,
    Output,
    header_of,
    locked_folder,
    prepare_folder,
    start_of,
    write_together,
)
from histoline.serving.slides.tables import (
    CSV_FILE,
    FIRST_COLUMNS,
    GEOJSON_FILE,
    GEOJSON_START,
    LAST_COLUMNS,
    PARTIAL,
)

MAP_FILE, TOP_FOLDER = "class_map.png", "top"
HEATMAP_NAME = re.compile(r".*_\d+_x\d+_y\d+\.gradcam\.png")
BYTES_SAMPLED = 2**20


class _Taken(InputError):
    pass


def _is_tile_table(file: Path) -> bool:
    fixed = [name for name in header_of(file) if not name.startswith("p_")]
    return fixed == [*FIRST_COLUMNS, *LAST_COLUMNS]


def _is_tile_map(file: Path) -> bool:
    first, *features = start_of(file).splitlines()[:2] or [""]
    return first == GEOJSON_START and all('"objectType":"tile"' in each for each in features)


def _is_class_map(file: Path) -> bool:
    """One without a mark is known by the table beside it."""
    is_beside_table = file.with_name(CSV_FILE).is_file()
    return bool(origin_of(file) or (is_beside_table and open_png(file)))


TABLES = {
    CSV_FILE: Kind("an earlier table of tiles", _is_tile_table),
    GEOJSON_FILE: Kind("an earlier map of tiles", _is_tile_map),
}
CLASS_MAP = Kind("an earlier class map", _is_class_map)
HEATMAP = Kind("an earlier heatmap", lambda file: open_png(file) is not None)


@dataclass(frozen=True)
class SlideFolder:
    path: Path
    mark: str

    def check(self) -> None:
        if origin_of(self.path / MAP_FILE) not in (None, self.mark):
            raise _Taken(f"{self.path} holds another slide's results. Give --out another folder.")
        for name, kind in TABLES.items():
            self._output(name, kind).check()
            self._output(PARTIAL + name, kind).check()
        self._output(MAP_FILE, CLASS_MAP).check()
        if os.path.lexists(top := self.path / TOP_FOLDER):
            prepare_folder(top)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix=".", dir=self.path) as folder:
            yield Path(folder)

    def finish(self, class_map: Image.Image, heatmaps: Path) -> None:
        """Takes in the partial tables, and the pictures in the folder `heatmaps`."""
        top = self.path / TOP_FOLDER
        partials = {name: self.path / (PARTIAL + name) for name in TABLES}
        contents = {self._output(MAP_FILE, CLASS_MAP): marked_png(class_map, self.mark, 3)}
        for name, kind in TABLES.items():
            contents[self._output(name, kind)] = partials[name].read_bytes()
        for file in heatmaps.iterdir():
            contents[self._output(f"{TOP_FOLDER}/{file.name}", HEATMAP)] = file.read_bytes()
        earlier = {file for file in top.glob("*") if HEATMAP_NAME.fullmatch(file.name)}
        write_together(contents)
        for file in [*partials.values(), *earlier - {output.path for output in contents}]:
            file.unlink()

    def _output(self, name: str, kind: Kind) -> Output:
        return Output("--out", self.path / name, kind)


@contextlib.contextmanager
def slide_folder(slide: Path, out: Path | None) -> Iterator[SlideFolder]:
    """Without `out`, the first of NAME-histoline, NAME-histoline-2 and so on that is its own."""
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    with contextlib.ExitStack() as stack:
        for path in [out] if out else (Path(f"{slide.stem}-histoline{e}") for e in endings):
            try:
                folder = stack.enter_context(_claimed(path, slide))
                break
            except _Taken:
                if out:
                    raise
        yield folder


@contextlib.contextmanager
def _claimed(path: Path, slide: Path) -> Iterator[SlideFolder]:
    busy = _Taken(f"Another command is writing to {path}. Give --out another folder.")
    with locked_folder(path, busy):
        folder = SlideFolder(path, origin(slide, path, _sample(slide)))
        folder.check()
        yield folder


def _sample(slide: Path) -> bytes:
    """A script may copy one slide after another to the same name."""
    size = slide.stat().st_size
    with slide.open("rb") as file:
        file.seek(size // 2)
        return str(size).encode() + file.read(BYTES_SAMPLED)
