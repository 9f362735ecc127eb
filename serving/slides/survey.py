"""Streams a slide's tiles through the model, and keeps a few numbers for each."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from histoline.common import progress
from histoline.imaging.decode import Picture
from histoline.imaging.quality import Fault
from histoline.imaging.slides import Tiling
from histoline.model.answers import Prediction
from histoline.model.bag import Bag
from histoline.model.predictor import ImageSource
from histoline.model.shift import ShiftTally
from histoline.serving.slides.findings import Findings, Place
from histoline.serving.slides.record import Quality
from histoline.serving.slides.results import TileRow

type Asking = Callable[[Iterable[ImageSource]], Iterator[Prediction]]
type Judging = Callable[[Image.Image], Fault | None]


class Survey:
    def __init__(
        self, tiling: Tiling, findings: Findings, tally: ShiftTally, judge: Judging
    ) -> None:
        self.tiling, self.findings, self.tally, self._judge = tiling, findings, tally, judge
        self.bag = Bag()  # Of the tiles that count.
        self.has_attention = False
        self._tiles = self._deferred = 0
        self._flags: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self._faults: dict[Place, str] = {}  # Of the tiles that wait for their answers.

    @property
    def quality(self) -> Quality:
        return Quality(
            tiles=self._tiles,
            left_out=dict(self._left_out.most_common()),
            flagged=int(self.findings.flagged.sum()),
            flags=dict(self._flags.most_common()),
            deferred=self._deferred,
        )

    def classify(
        self, ask: Asking, chosen: NDArray[np.bool_], tissue: NDArray[np.float32]
    ) -> Iterator[tuple[TileRow, Prediction]]:
        """Row by row. Threads read the next tiles while the model works on these."""
        progress.expect(int(chosen.sum()), "tiles")
        answers = ask(functools.partial(self._read, place) for place in _places(chosen))
        for (column, row), answer in zip(_places(chosen), answers, strict=True):
            tile = TileRow(
                box=self.findings.box(column, row),
                label=answer.label,
                probabilities=answer.probabilities,
                uncertainty=answer.uncertainty,
                flags=answer.flags,
                tissue=float(tissue[row, column]),
                version=answer.version,
                left_out=self._faults.pop((column, row)),
            )
            self._note((row, column), answer, tile.left_out)
            progress.advance()
            yield tile, answer

    def _read(self, place: Place) -> Picture:
        image = self.tiling.read(*place)
        self._faults[place] = self._judge(image) or ""
        return Picture(image)

    def _note(self, cell: tuple[int, int], answer: Prediction, fault: str) -> None:
        findings = self.findings
        findings.found[cell], findings.confidence[cell] = answer.class_index, answer.confidence
        findings.flagged[cell], findings.counted[cell] = bool(answer.flags), not fault
        self._tiles += 1
        self._deferred += bool(answer.deferred)
        self._flags.update(answer.flags)
        self.has_attention = answer.attention is not None
        if fault:
            self._left_out[fault] += 1
        else:
            self.bag.add(answer)
            self.tally.add("the slide", answer.offsets, answer.version)


def _places(chosen: NDArray[np.bool_]) -> Iterator[Place]:
    for row, line in enumerate(chosen):
        yield from ((column, row) for column in np.flatnonzero(line).tolist())
