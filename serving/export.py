"""Writes a trained model as a SavedModel for TF Serving."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from histoline.serving.cascade import Cascade
from histoline.serving.forward import Forward
from histoline.serving.model_info import (
    CHECKSUM_FILE,
    INFO_FILE,
    SEEN_FILE,
    ModelInfo,
    graph_checksum,
    record_parts,
)
from histoline.serving.norms import Norms
from histoline.serving.signatures import build_signatures
from histoline.serving.warmup import write_warmup


def export(
    forward: Forward,
    norms: Norms,
    cascade: Cascade | None,
    info: ModelInfo,
    seen: Iterable[str],
    folder: Path,
) -> None:
    tf.saved_model.save(
        tf.Module(),
        str(folder),
        signatures=build_signatures(forward, norms, cascade, info),
        options=tf.saved_model.SaveOptions(experimental_custom_gradients=False),
    )
    (folder / INFO_FILE).parent.mkdir()
    (folder / INFO_FILE).write_text(info.model_dump_json(indent=2), encoding="utf-8")
    (folder / SEEN_FILE).write_text("\n".join(sorted(set(seen))))
    (folder / CHECKSUM_FILE).write_text(graph_checksum(folder))
    write_warmup(folder, info.image_size)
    record_parts(folder)
