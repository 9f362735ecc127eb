"""What the client returns for an image.

A model that was exported without flags leaves the fields that it lacks empty.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from PIL import Image

from histoline.imaging.errors import InputError
from histoline.imaging.overlay import Heatmap, Palette, captioned, overlay

type Method = Literal["gradcam", "structure", "classic", "guided"]
type Row = Mapping[str, Any]  # One image's part of each output.

FLAGS = {
    "unfamiliar": "Unlike the training images",
    "unusual_size": "Far from the training images' size",
    "background": "Mostly background",
    "blur": "Out of focus",
    "dark": "Dark artefact",
    "pen": "Pen mark or foreign colour",
    "faded": "Stain weaker than in training",
    "overstained": "Stain stronger than in training",
}
DEFECTS = {"background": "background", "blur": "blur", "dark": "a dark spot", "pen": "a pen mark"}
VERDICTS = {"even": "Evidence is spread evenly", "none": "No evidence for this class"}
# The one colour of an evenly spread map: warm, but short of a peak's.
EVEN_LEVEL = 0.7


@dataclass(frozen=True)
class Prediction:
    label: str
    class_index: int
    probabilities: dict[str, float]  # By class name, in the model's order.
    version: int | None
    flags: tuple[str, ...] = ()
    uncertainty: float | None = None  # 0 for one certain class, 1 for equal odds.
    unfamiliarity: float | None = None  # Flagged above 1.
    deferred: bool | None = None  # From `fast`: whether the whole ensemble had to answer.

    @property
    def confidence(self) -> float:
        return self.probabilities[self.label]

    @classmethod
    def of(cls, row: Row, version: int | None) -> Self:
        names = [name.decode() for name in row["class_names"]]
        return cls(
            label=row["label"].decode(),
            class_index=int(row["class_index"]),
            probabilities=dict(zip(names, row["probabilities"].tolist(), strict=True)),
            version=version,
            flags=_words(row, "flags"),
            uncertainty=_number(row, "uncertainty"),
            unfamiliarity=_number(row, "unfamiliarity"),
            deferred=bool(row["deferred"]) if "deferred" in row else None,
        )


@dataclass(frozen=True)
class MemberMap:
    name: str
    heatmap: Heatmap  # On the ensemble's scale: the members' maps add up to it.
    share: float


@dataclass(frozen=True)
class Explanation:
    prediction: Prediction
    heatmap: Heatmap  # In 0..1, spanning the whole image.
    image: Image.Image
    class_name: str  # The class that the maps are for.
    classic_heatmap: Heatmap
    fine_heatmap: Heatmap
    saliency: Heatmap | None
    members: list[MemberMap]
    evidence: str | None  # focal, even or none.
    strength: float | None
    concentration: float | None
    peak_on: str | None

    @classmethod
    def of(cls, row: Row, version: int | None, image: Image.Image, asked: int | str) -> Self:
        prediction = Prediction.of(row, version)
        names = [*prediction.probabilities, prediction.label]  # The last is for -1.
        members = (row.get(f"member_{each}", ()) for each in ("names", "heatmaps", "shares"))
        return cls(
            prediction=prediction,
            heatmap=row["heatmap"],
            image=image,
            class_name=asked if isinstance(asked, str) else names[asked],
            classic_heatmap=row["classic_heatmap"],
            fine_heatmap=row.get("fine_heatmap", row["heatmap"]),
            saliency=row.get("saliency"),
            members=[MemberMap(n.decode(), m, float(s)) for n, m, s in zip(*members, strict=True)],
            evidence=next(iter(_words(row, "evidence")), None),
            strength=_number(row, "heatmap_strength"),
            concentration=_number(row, "heatmap_concentration"),
            peak_on=next(iter(_words(row, "peak_on")), None),
        )

    @property
    def map_notes(self) -> list[str]:
        """What the colours alone would not tell."""
        if self.peak_on:
            return [f"The peak lies on {DEFECTS[self.peak_on]}"]
        return [VERDICTS[self.evidence]] if self.evidence in VERDICTS else []

    def overlay(self, method: Method = "gradcam", palette: Palette = "rainbow") -> Image.Image:
        """At the image's size, with the flags and the notes written on it."""
        flags = [FLAGS.get(flag, flag) for flag in self.prediction.flags]
        return captioned(overlay(self.image, self.shown(method), palette), self.map_notes + flags)

    def shown(self, method: Method = "gradcam") -> Heatmap:
        """The map to paint. Stretching weak or even evidence would invent hot spots."""
        if method == "guided" and self.saliency is None:
            raise InputError("The guided view needs explain(..., guided=True)")
        if self.evidence == "none" and method != "classic":
            return np.zeros_like(self.heatmap)
        match method:
            case "gradcam":
                is_even = self.evidence == "even"
                return np.full_like(self.heatmap, EVEN_LEVEL) if is_even else self.heatmap
            case "classic":
                return self.classic_heatmap
            case "structure":
                from histoline.imaging.structure import by_superpixels  # Slow to import.

                return by_superpixels(self.image, self.fine_heatmap)
            case "guided" if self.saliency is not None:
                # A few pixels are far above the rest, which would all look blank.
                return self.saliency / (np.quantile(self.saliency, 0.99) or 1)
        raise InputError(f"There is no method {method!r}: gradcam, structure, classic or guided")


def _words(row: Row, name: str) -> tuple[str, ...]:
    return tuple(row.get(name, b"").decode().split())


def _number(row: Row, name: str) -> float | None:
    return float(row[name]) if name in row else None
