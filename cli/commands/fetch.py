"""`histoline data fetch`: a public set, verified and unpacked, with its terms beside it."""

import shlex
from pathlib import Path

from rich.filesize import decimal

from histoline.common.atomic import take_lock
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.datasets.download import download
from histoline.datasets.public_sets import PUBLIC_SETS, PublicSet, find_set
from histoline.datasets.unpacking import check_vacant, unpacked
from histoline.imaging.files import find_images

TERMS_FILE = "LICENCE-AND-CITATION.txt"
# How many times its own size an archive may unpack to. Tissue images compress far less.
MAX_EXPANSION = 4


def fetch_set(name: str | None, out: Path, display: Display) -> None:
    """The set goes to `out/name`. With no name, lists the sets."""
    if name is None:
        _list_sets(display)
        return
    chosen = find_set(name)
    target = out / chosen.name
    display.say(_terms(chosen))
    try:
        if (target / TERMS_FILE).is_file() and (target / chosen.folder).is_dir():
            display.say(f"It is already in {target}.")
        else:
            out.mkdir(parents=True, exist_ok=True)
            # Two downloads would append to the same partial file.
            busy = InputError(f"Another command is fetching {target}. Wait for it to end.")
            with take_lock(out / f".{chosen.name}.lock", busy):
                _fetch(chosen, target, display)
    except OSError as error:
        raise InputError(f"Cannot fetch into {out}: {error.strerror or error}") from error
    command = ["histoline", "run", str(target / chosen.folder), "--out", f"histoline-{chosen.name}"]
    display.say(f"Next: {shlex.join(command)}")


def _list_sets(display: Display) -> None:
    width = max(len(each.name) for each in PUBLIC_SETS) + 2
    for each in PUBLIC_SETS:
        display.say(f"{each.name:{width}}{each.title}")
        display.say(f"{'':{width}}{_extent(each)}", "dim")
        display.say(f"{'':{width}}Licence: {each.licence}", "dim")
    display.say("\nFetch one with: histoline data fetch NAME")


def _extent(chosen: PublicSet) -> str:
    return f"{chosen.images:,} images, {decimal(chosen.archive.size)} to download"


def _terms(chosen: PublicSet) -> str:
    return (
        f"{chosen.title}\n"
        f"Licence: {chosen.licence}\n"
        f"Cite:    {chosen.citation}\n"
        f"Source:  {chosen.archive.url} ({_extent(chosen)})\n"
    )


def _fetch(chosen: PublicSet, target: Path, display: Display) -> None:
    check_vacant(target)  # Now, rather than after hours of download.
    archive, path = chosen.archive, target.with_name(chosen.archive.file_name)
    with display.step("Download") as line:
        download(archive, path)
        line.summary = f"{decimal(archive.size)}, {archive.algorithm} checksum verified"
    with (
        display.step("Unpack") as line,
        unpacked(path, target, MAX_EXPANSION * archive.size) as contents,
    ):
        if not (contents / chosen.folder).is_dir():
            raise InputError(f"{path} has no folder {chosen.folder}. Unpack it yourself.")
        count = len(find_images(contents / chosen.folder))
        (contents / TERMS_FILE).write_text(_terms(chosen), encoding="utf-8")
        line.summary = f"{count:,} images in {target}"
    if count != chosen.images:
        display.say(f"Warning: expected {chosen.images:,} images, found {count:,}.", "yellow")
    display.say(f"\n{path} is no longer needed, and can be deleted.")
