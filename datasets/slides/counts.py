"""How many tiles of each slide were kept, and why the others were not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel

from histoline.common.spreadsheet import Cell
from histoline.common.wording import counted, some

TILING_FILE = "tiling.csv"  # In a run's folder.
REASONS = "glass", "pen", "fold", "blur", "unoutlined", "mixed", "class left out", "over the cap"
FIRST_COLUMNS = "slide", "microns_per_pixel"
LAST_COLUMNS = tuple(reason.replace(" ", "_") for reason in REASONS)
FLAWS = "pen", "fold", "blur"
# A slide that loses more of its tiles than this to flaws is named.
MANY_FLAWED = 0.25


class SlideOrigin(BaseModel, frozen=True):
    """What a review needs to list the slide again, as it was given."""

    location: str
    fingerprint: str
    outlines: str | None
    label: str  # Before `data.label_map`, as the rectangles' are. Empty where it had none.
    verdicts: list[tuple[tuple[int, int, int, int], str]]
    columns: dict[str, str]


class SlideCount(BaseModel, frozen=True):
    slide: str
    microns_per_pixel: float  # The slide's own.
    kept: dict[str, int]  # By class.
    left_out: dict[str, int]  # By reason.
    origin: SlideOrigin | None = None
    idle_verdicts: int = 0  # Those that lie on no tile that is kept.

    @property
    def is_much_flawed(self) -> bool:
        flawed = sum(self.left_out.get(flaw, 0) for flaw in FLAWS)
        return flawed > MANY_FLAWED * (flawed + sum(self.kept.values()))


def total(counts: Iterable[dict[str, int]]) -> Counter[str]:
    summed: Counter[str] = Counter()
    for each in counts:
        summed.update(each)
    return summed


def describe_reasons(counts: dict[str, int]) -> str:
    return ", ".join(f"{reason} {counts[reason]:,}" for reason in REASONS if counts.get(reason))


def describe_tiling(slides: Sequence[SlideCount]) -> Iterator[str]:
    kept, lost = total(s.kept for s in slides), total(s.left_out for s in slides)
    yield (
        f"{counted(len(slides), 'slide')} gave {counted(kept.total(), 'tile')}."
        + f" Tiles left out: {describe_reasons(lost)}." * bool(lost)
    )
    if idle := [each.slide for each in slides if each.idle_verdicts]:
        verdicts = counted(
            sum(each.idle_verdicts for each in slides), "verdict lies", "verdicts lie"
        )
        yield f"{verdicts} only on tiles that are left out, so not learnt from, in: {some(idle)}."
    if flawed := [each.slide for each in slides if each.is_much_flawed]:
        yield (
            f"{counted(len(flawed), 'slide')} lost over a quarter of the tissue to pen, folds or "
            f"blur: {some(flawed)}. If the tissue is sound, take that rule out of data.leave_out."
        )


def is_tiling_header(header: Sequence[str]) -> bool:
    return (*header[:2], *header[-len(LAST_COLUMNS) :]) == FIRST_COLUMNS + LAST_COLUMNS


def tiling_table(slides: Sequence[SlideCount]) -> list[list[Cell]]:
    classes = sorted(total(each.kept for each in slides))
    rows: list[list[Cell]] = [[*FIRST_COLUMNS, *(f"tiles_{c}" for c in classes), *LAST_COLUMNS]]
    for each in slides:
        kept = (each.kept.get(name, 0) for name in classes)
        lost = (each.left_out.get(reason, 0) for reason in REASONS)
        rows.append([each.slide, round(each.microns_per_pixel, 4), *kept, *lost])
    return rows
