"""What the client returns for an image."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from PIL import Image

from histoline.common.errors import InputError
from histoline.imaging.overlay import Heatmap, Palette, overlay, peak_of
from histoline.model.explanations.evidence import WEAK_STRENGTH, ScaledMap
from histoline.model.explanations.methods import METHODS, Method, method_named
from histoline.model.shift import OFFSETS, ShiftTally, Vectors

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
FAMILIAR_SHARE = 0.95  # Of the validation images. The rest are flagged as unfamiliar.
DEFECTS = {"background": "background", "blur": "blur", "dark": "a dark spot", "pen": "a pen mark"}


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
    offsets: Vectors | None = field(default=None, compare=False, repr=False)  # For a ShiftTally.
    # For a Bag, from a model that learned from diagnoses.
    vote: Vectors | None = field(default=None, compare=False, repr=False)
    embedding: Vectors | None = field(default=None, compare=False, repr=False)

    @property
    def confidence(self) -> float:
        return self.probabilities[self.label]

    @property
    def attention(self) -> float | None:
        """As a logit: the most that any class gives the image. None without a vote."""
        return None if self.vote is None else float(self.vote[1].max())

    def tallied(self, tally: ShiftTally, patient: str | None) -> Self:
        """Hands its offsets over, so that the answers which are kept stay small."""
        tally.add(patient, self.offsets, self.version)
        return replace(self, offsets=None)

    @classmethod
    def of(cls, row: Row, version: int | None) -> Self:
        names = [name.decode() for name in row["class_names"]]
        return cls(
            label=row["label"].decode(),
            class_index=int(row["class_index"]),
            probabilities=dict(zip(names, row["probabilities"].tolist(), strict=True)),
            version=version,
            flags=tuple(row["flags"].decode().split()),
            uncertainty=float(row["uncertainty"]),
            unfamiliarity=float(row["unfamiliarity"]),
            deferred=bool(row["deferred"]) if "deferred" in row else None,
            offsets=row.get(OFFSETS),
            vote=row.get("vote"),
            embedding=row.get("embedding"),
        )


@dataclass(frozen=True)
class MemberMap:
    name: str
    heatmap: Heatmap  # On the ensemble's scale: the members' maps add up to it.
    share: float
    evidence: Heatmap | None = None  # In the units of `strength`, and not clipped.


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
    evidence: str  # focal, even or none.
    strength: float
    concentration: float
    peak_on: str | None
    typical_strength: float | None = None
    # By the map's name: its peak over the typical one, where the model gives both.
    relative_peaks: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, row: Row, version: int | None, image: Image.Image, asked: int | str) -> Self:
        prediction = Prediction.of(row, version)
        names = [*prediction.probabilities, prediction.label]  # The last is for -1.
        return cls(
            prediction=prediction,
            heatmap=row["heatmap"],
            image=image,
            class_name=asked if isinstance(asked, str) else names[asked],
            classic_heatmap=row["classic_heatmap"],
            fine_heatmap=row["fine_heatmap"],
            saliency=row.get("saliency"),
            members=_members(row),
            evidence=row["evidence"].decode(),
            strength=float(row["heatmap_strength"]),
            concentration=float(row["heatmap_concentration"]),
            peak_on=row["peak_on"].decode() or None,
            typical_strength=float(row["typical_strength"]) if "typical_strength" in row else None,
            relative_peaks={
                each.output: float(row[each.peak] / row[each.typical_peak])
                for each in METHODS.values()
                if row.get(each.typical_peak)  # The first release's models have none.
            },
        )

    def overlay(self, method: Method = "gradcam", palette: Palette = "rainbow") -> Image.Image:
        """At the image's size, with nothing written on it."""
        return overlay(self.image, self.shown(method), palette)

    def shown(self, method: Method = "gradcam") -> Heatmap:
        """The map to paint, in 0..1, on the scale that all images share."""
        scaled = self._scaled(method)
        if method_named(method).is_guided and self.saliency is not None:
            # A few pixels are far above the rest, which would all look blank.
            edges = np.tanh(self.saliency / (np.quantile(self.saliency, 0.99) or 1))
            edges *= scaled.values.max() / (edges.max() or 1)
            return replace(scaled, values=edges).levels
        return scaled.levels

    def shown_member(self, member: MemberMap) -> Heatmap:
        """The member's part of the `gradcam` map, to paint on the same scale."""
        if member.evidence is not None and self.typical_strength:
            return ScaledMap(member.evidence.clip(0) / np.float32(self.typical_strength)).levels
        return self._on_scale(member.heatmap, "heatmap").levels

    def relative_strength(self, method: Method = "gradcam") -> float | None:
        """The map's peak over the class's typical one. None from a model that does not give it."""
        return self._scaled(method).strength

    def caption(self, method: Method = "gradcam") -> str:
        scaled = self._scaled(method)
        if method_named(method).keeps_corners and scaled.peaks_in_a_corner:
            return f"Strongest in a corner, where the padding can pass for {self.class_name}"
        words = scaled.describe(self.class_name)
        if self.peak_on and self._shares_the_peak(method):
            return f"{words}. The peak lies on {DEFECTS[self.peak_on]}"
        return words

    @property
    def flag_notes(self) -> list[str]:
        return [FLAGS.get(flag, flag) for flag in self.prediction.flags]

    def _scaled(self, method: Method) -> ScaledMap:
        way = method_named(method)
        if way.is_guided and self.saliency is None:
            raise InputError("The guided view needs explain(..., guided=True)")
        heatmap = self._by_superpixels if way.by_superpixels else getattr(self, way.output)
        return self._on_scale(heatmap, way.output)

    def _on_scale(self, heatmap: Heatmap, name: str) -> ScaledMap:
        if name in self.relative_peaks:
            return ScaledMap(heatmap * self.relative_peaks[name])
        peak = WEAK_STRENGTH / 2 if self.evidence == "none" else 1
        return ScaledMap(heatmap * peak, is_measured=False)

    @cached_property
    def _by_superpixels(self) -> Heatmap:
        from histoline.imaging.structure import by_superpixels  # Slow to import.

        return by_superpixels(self.image, self.fine_heatmap)

    def _shares_the_peak(self, method: Method) -> bool:
        """Whether the method's map is strongest in the one cell that `peak_on` speaks of."""
        shown = self.shown(method)
        rows, columns = shown.shape
        x, y = peak_of(self.heatmap, (columns, rows))
        return bool(shown[int(y), int(x)] == shown.max() > 0)


def _members(row: Row) -> list[MemberMap]:
    names, heatmaps, shares = (row[f"member_{n}"] for n in ("names", "heatmaps", "shares"))
    evidence = row.get("member_evidence", [None] * len(names))
    return [
        MemberMap(name.decode(), heatmap, float(share), own)
        for name, heatmap, share, own in zip(names, heatmaps, shares, evidence, strict=True)
    ]
