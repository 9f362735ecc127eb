"""A model's answer and maps, as the page shows them. All of it describes the one method."""

from typing import Any

from histoline.imaging.overlay import Palette, base64_jpeg, overlay, within
from histoline.model.answers import Explanation
from histoline.model.explanations.methods import Method

LONGEST_SHOWN, LONGEST_MEMBER = 2560, 400


def view_of(answer: Explanation, method: Method, palette: Palette) -> dict[str, Any]:
    prediction, shown = answer.prediction, within(answer.image, LONGEST_SHOWN)
    return {
        "predicted": prediction.label,
        "confidence": prediction.confidence,
        "probabilities": list(prediction.probabilities.items()),
        "uncertainty": prediction.uncertainty,
        "unfamiliarity": prediction.unfamiliarity,
        "flags": answer.flag_notes,
        "map_class": answer.class_name,
        "method": method,
        "caption": answer.caption(method),
        "is_measured": answer.relative_strength(method) is not None,
        "size": answer.image.size,
        "overlay": base64_jpeg(overlay(shown, answer.shown(method), palette)),
        # The other methods' maps are no sums of the members'.
        "members": _members(answer, palette) if method == "gradcam" else [],
    }


def _members(answer: Explanation, palette: Palette) -> list[dict[str, Any]]:
    if len(answer.members) < 2:
        return []
    small, has_evidence = within(answer.image, LONGEST_MEMBER), answer.heatmap.any()
    maps = [
        ("Ensemble", answer.shown(), None),
        *((m.name, answer.shown_member(m), m.share) for m in answer.members),
    ]
    return [
        {
            "name": name,
            "share": share if has_evidence else None,
            "overlay": base64_jpeg(overlay(small, heatmap, palette)),
        }
        for name, heatmap, share in maps
    ]
