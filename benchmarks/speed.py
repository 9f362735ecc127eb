"""Times Histoline beside its peers, and prints the rows of the tables in docs/speed.md.

Usage: speed.py [SECTION]... [--keep FOLDER]. All sections take over an hour on 2 cores and 24 GB.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import against_released
import answering
import commands
import interfaces
import learning
import precision
from bench import Bench, Cells
from measuring import REAL_DATA

SECTIONS: dict[str, Callable[[Bench], Iterator[Cells]]] = {
    "released": against_released.against_released,
    "pushing": learning.pushing,
    "tiles": partial(answering.signatures, "tiles"),
    "photos": partial(answering.signatures, "photos"),
    "tuning": learning.tuning,
    "interfaces": interfaces.interfaces,
    "commands": commands.commands,
    "cohorts": commands.cohorts,
    "bags": commands.bags,
    "heads": commands.heads,
    "precision": precision.precision,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=list(SECTIONS))
    parser.add_argument(
        "--keep", type=Path, help="keep the data and models here, and reuse them as they are"
    )
    asked = parser.parse_args()
    if not REAL_DATA.is_dir():
        parser.error(f"the real images are not in {REAL_DATA} (see docs/development.md)")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((asked.keep or Path(scratch)).resolve(), Path(scratch))
        for name in asked.sections or SECTIONS:
            print(f"\n{name}:", flush=True)
            for cells in SECTIONS[name](bench):
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
