"""Writes a trained model as a SavedModel for TF Serving."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from histoline.common.digests import short_digest
from histoline.model.attention import Attention
from histoline.model.cascade import Cascade
from histoline.model.export.info import CHECKSUM_FILE, INFO_FILE, SEEN_FILE, ModelInfo
from histoline.model.export.integrity import graph_checksum, record_parts
from histoline.model.export.signatures import Signature, build_signatures, info_signature
from histoline.model.export.warmup import write_warmup
from histoline.model.flags.profile import TrainingProfile
from histoline.model.forward import Forward
from histoline.model.graph_digest import graph_digest, variables_in


def export(
    forward: Forward,
    profile: TrainingProfile,
    cascade: Cascade | None,
    info: ModelInfo,
    seen: Iterable[str],
    folder: Path,
    attention: Attention | None = None,
) -> None:
    signatures = build_signatures(forward, profile, cascade, info, attention)
    whole, root = _in_one_graph(signatures), tf.Module()
    # A transformer's or a large head's. They go in their own file, since a graph must fit in 2 GB.
    if variables := variables_in(whole):
        root.weights = variables
    info = info.model_copy(update={"model_id": _model_id(whole, info)})
    signatures["model_info"] = info_signature(info)
    tf.saved_model.save(
        root,
        str(folder),
        signatures=signatures,
        options=tf.saved_model.SaveOptions(experimental_custom_gradients=False),
    )
    (folder / INFO_FILE).parent.mkdir()
    (folder / INFO_FILE).write_text(info.model_dump_json(indent=2), encoding="utf-8")
    (folder / SEEN_FILE).write_text("\n".join(sorted(set(seen))))
    (folder / CHECKSUM_FILE).write_text(graph_checksum(folder))
    write_warmup(folder, info, signatures)
    record_parts(folder)


def _in_one_graph(signatures: dict[str, Signature]) -> tf.types.experimental.ConcreteFunction:
    """What they share is then read once."""
    inputs = {name: each.structured_input_signature[0] for name, each in signatures.items()}
    whole = tf.function(
        lambda given: {name: each(*given[name]) for name, each in signatures.items()},
        autograph=False,
    )
    return whole.get_concrete_function(inputs)


def _model_id(whole: tf.types.experimental.ConcreteFunction, info: ModelInfo) -> str:
    """Of all that the signatures compute."""
    facts = info.model_dump_json(exclude={"model_id", "training_id"})
    return short_digest(f"{facts}{graph_digest(whole)}")
