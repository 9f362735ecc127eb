"""What travels with a pushed version: its lineage and its model card. Neither names a patient."""

import json
from collections import Counter
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from histoline.common.digests import short_digest
from histoline.common.wording import span
from histoline.datasets.bags import as_scored
from histoline.datasets.inventory import SPLITS, Inventory
from histoline.evaluation.card_sections import (
    escaped,
    gap_lines,
    kind_of_test,
    patient_lines,
    protocol_of,
    site_lines,
    slice_lines,
    with_span,
)
from histoline.evaluation.gap import Gap
from histoline.evaluation.results import Evaluation
from histoline.evaluation.scores import describe_point
from histoline.evaluation.uncertainty import ClassIntervals
from histoline.evaluation.verdict import Verdict
from histoline.model.backbones.vit.records import licence_notes
from histoline.model.export.info import CARD_FILE, LINEAGE_FILE, ModelInfo

LIBRARIES = "histoline", "tfx", "tensorflow", "keras"


def provenance(
    info: ModelInfo,
    inventory: Inventory,
    results: Evaluation,
    verdict: Verdict,
    gap: Gap | None,
    run: str,
    artifacts: dict[str, int],
) -> dict[str, bytes]:
    """The files, by name. `artifacts` are ids in ML Metadata."""
    contents = sorted((image.digest, image.label, image.split) for image in inventory.images)
    splits = {split: inventory.split(split) for split in SPLITS}
    lineage: dict[str, Any] = {
        "format_version": 1,
        "run": run,
        "pushed_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "model_id": info.model_id,
        "compared_with_version": verdict.baseline_version,
        "ml_metadata_artifacts": artifacts,
        "data_digest": short_digest(repr(contents)),
        "images": {split: len(images) for split, images in splits.items()},
        "patients": {
            split: len({i.group for i in each if i.group}) for split, each in splits.items()
        },
        "protocol": inventory.protocol,
        "unit": results.unit,
        "balanced_accuracy": results.overall.balanced_accuracy,
        "positive_class": results.positive_class,
        "test_shares": _shares(results) if results.unit == "image" else None,
        "libraries": {name: version(name) for name in LIBRARIES},
    }
    card = _card(info, inventory, results, verdict, gap, lineage)
    return {LINEAGE_FILE: json.dumps(lineage, indent=2).encode(), CARD_FILE: card.encode()}


def _shares(results: Evaluation) -> dict[str, dict[str, float]]:
    """Of the test images with each flag, and called each class: what `monitor` compares with."""
    rows = results.probabilities.values()
    counts = {
        "flags": Counter(flag for own in results.flags.values() for flag in ["any", *own]),
        "classes": Counter(map(results.called, rows)),
    }
    return {kind: {name: n / len(rows) for name, n in own.items()} for kind, own in counts.items()}


def _card(
    info: ModelInfo,
    inventory: Inventory,
    results: Evaluation,
    verdict: Verdict,
    gap: Gap | None,
    lineage: dict[str, Any],
) -> str:
    overall, spread = results.overall, results.spread
    microns = f", at {info.microns_per_pixel:g} µm per pixel" if info.microns_per_pixel else ""
    caveats = {
        "It was trained on synthetic images, and says nothing about tissue.": info.synthetic,
        "The test set is too small to say how it does on new patients.": verdict.test_too_small,
        "A sweep chose its settings on some test patients: it has no untouched test set.": (
            verdict.chosen_on_test
        ),
        "A review changed some test labels, which may flatter it.": inventory.relabelled("test"),
        "It does worse on the test's data than in validation.": gap and gap.doubts(),
        "Sites and labels are confounded, so it may have learnt the site.": verdict.confounding,
        "Other stains, scanners and tissues were not tested. Heed the `flags` output.": True,
    }
    lines = [
        f"# Model {info.model_id}\n",
        "A research tool, not a medical device. Do not use it to diagnose or treat anyone.\n",
        f"It classifies histopathology images of {info.image_size} pixels{microns}. "
        f"It is {escaped(', '.join(info.described_members()))}, "
        f"{'fine-tuned' if info.fine_tuned else 'frozen'}, under its {escaped(info.head)} head, "
        f"from run {escaped(lineage['run'])}.\n",
        *[f"It learned from diagnoses. {info.aggregator.describe(info.classes)}\n"]
        * info.aggregator.by_attention,
        "## Data\n",
        f"{protocol_of(inventory)}\n",
        "| Split | Images | Patients or slides |\n|---|---|---|",
        *(
            f"| {s} | {lineage['images'][s]:,} | {lineage['patients'][s] or 'not known'} |"
            for s in SPLITS
        ),
        *site_lines(inventory),
        "\n## On the test split\n",
        f"These figures count {results.unit}s, and are from {kind_of_test(inventory)}. In brackets "
        "are 95% intervals.\n",
        f"Balanced accuracy is {overall.balanced_accuracy:.1%} (95% interval "
        f"{span(spread.balanced_accuracy)}), and accuracy {overall.accuracy:.1%}. "
        f"AUC is {with_span(overall.auc, spread.auc, 'f')}. {_about(results.positive_class)}\n",
        f"{escaped(describe_point(results.point, overall))}\n"
        if results.point
        else "It calls the likeliest class: no operating point is set.\n",
        "| Class | Precision | Recall | AUC |\n|---|---|---|---|",
        *(_class_line(name, results) for name in results.classes),
        *_fast_lines(results),
        *patient_lines(results),
        *slice_lines(as_scored(inventory), results),
        *gap_lines(gap),
        "\n## Limits\n",
        *(f"- {caveat}" for caveat, holds in caveats.items() if holds),
        *(f"- {escaped(note)}" for note in licence_notes(info.members, info.weights)),
    ]
    return "\n".join(lines) + "\n"


def _fast_lines(results: Evaluation) -> list[str]:
    if results.fast is None:
        return []
    accuracy = results.fast.overall.balanced_accuracy
    return [f"\nThe `fast` signature's balanced accuracy is {accuracy:.1%}."]


def _about(positive: str | None) -> str:
    if positive is None:
        return "AUC, sensitivity and specificity are means over the tested classes."
    return f"The positive class is {escaped(positive)}."


def _class_line(name: str, results: Evaluation) -> str:
    scores = results.overall.per_class[name]
    spread = results.spread.per_class.get(name, ClassIntervals())
    return (
        f"| {escaped(name)} | {with_span(scores.precision, spread.precision)} | "
        f"{with_span(scores.recall, spread.recall)} | {with_span(scores.auc, spread.auc, 'f')} |"
    )
