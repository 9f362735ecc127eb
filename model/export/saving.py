"""Writes a trained model as a SavedModel for TF Serving."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from histoline.model.cascade import Cascade
from histoline.model.export.info import CHECKSUM_FILE, INFO_FILE, SEEN_FILE, ModelInfo
from histoline.model.export.integrity import graph_checksum, record_parts
from histoline.model.export.signatures import build_signatures
from histoline.model.export.warmup import write_warmup
from histoline.model.flags.profile import TrainingProfile
from histoline.model.forward import Forward


def export(
    forward: Forward,
    profile: TrainingProfile,
    cascade: Cascade | None,
    info: ModelInfo,
    seen: Iterable[str],
    folder: Path,
) -> None:
    tf.saved_model.save(
        tf.Module(),
        str(folder),
        signatures=build_signatures(forward, profile, cascade, info),
        options=tf.saved_model.SaveOptions(experimental_custom_gradients=False),
    )
    (folder / INFO_FILE).parent.mkdir()
    (folder / INFO_FILE).write_text(info.model_dump_json(indent=2), encoding="utf-8")
    (folder / SEEN_FILE).write_text("\n".join(sorted(set(seen))))
    (folder / CHECKSUM_FILE).write_text(graph_checksum(folder))
    write_warmup(folder, info.image_size)
    record_parts(folder)
