"""The SavedModel's signatures. All of them call one traced network."""

from dataclasses import replace

import tensorflow as tf

from histoline.model.attention import Attention, pool_votes
from histoline.model.cascade import Cascade
from histoline.model.export.info import ModelInfo
from histoline.model.flags.profile import TrainingProfile
from histoline.model.forward import CLASS_INDEX, IMAGE_BYTES, Forward, decided
from histoline.model.preprocessing import Tensors

EXAMPLES = tf.TensorSpec([None], tf.string, name="examples")
PIXELS = tf.TensorSpec([None, None, None, 3], tf.uint8, name="pixels")
VOTES = tf.TensorSpec([None], tf.string, name="votes")
ANYTHING = tf.TensorSpec([None], tf.string, name="anything")
INTERNAL = "pooled", "cells", "peak_cell", "sides", "stain", "colour"

# Traced already, since saving would trace each again.
type Signature = tf.types.experimental.ConcreteFunction


def build_signatures(
    forward: Forward,
    profile: TrainingProfile,
    cascade: Cascade | None,
    info: ModelInfo,
    attention: Attention | None = None,
) -> dict[str, Signature]:
    def called(raw: Tensors, usual: TrainingProfile = profile) -> Tensors:
        return _prediction(raw["logits"], info) | usual.screen(raw)

    def answer(raw: Tensors) -> Tensors:
        voted = {"vote": attention.votes(raw)} if attention else {}
        return called(raw) | profile.place(raw) | voted

    def cascaded(image_bytes: tf.Tensor, cascade: Cascade) -> Tensors:
        raw = forward.begin(image_bytes, cascade.member)
        raw["logits"] = cascade.head.logits(raw["pooled"])
        early = called(raw, replace(profile, familiarity=cascade.familiarity))
        deferred = cascade.defers(raw["logits"], raw["pooled"])

        def finished() -> Tensors:
            rows = tf.cast(tf.where(deferred)[:, 0], tf.int32)
            own = {name: tf.gather(values, rows) for name, values in raw.items()}
            own |= forward.finish(tf.gather(image_bytes, rows), cascade.member, own["pooled"])
            late, places = called(own), [tf.range(tf.size(deferred)), rows]
            return {name: tf.dynamic_stitch(places, [early[name], late[name]]) for name in early}

        outputs = tf.cond(tf.reduce_any(deferred), finished, lambda: early)
        return {"deferred": deferred, **outputs, **profile.place(raw, has_all_members=False)}

    def explain(image_bytes: tf.Tensor, class_index: tf.Tensor, *, guided: bool) -> Tensors:
        asked = _checked(class_index, image_bytes, len(info.classes))
        raw = forward.explain(image_bytes, asked, guided=guided, point=info.operating_point)
        outputs = {name: raw[name] for name in raw if name not in INTERNAL} | profile.judge_map(raw)
        outputs["member_names"] = _for_each(image_bytes, info.members)
        return outputs | answer(raw)

    @tf.function(input_signature=[IMAGE_BYTES], autograph=False)
    def serving_default(image_bytes: tf.Tensor) -> Tensors:
        return answer(forward.classify(image_bytes))

    @tf.function(input_signature=[PIXELS], autograph=False)
    def pixels(pixels: tf.Tensor) -> Tensors:
        raw = forward.classify(pixels)
        return answer(raw) | {"embedding": profile.familiarity.embedding(raw["pooled"])}

    @tf.function(input_signature=[IMAGE_BYTES], autograph=False)
    def fast(image_bytes: tf.Tensor) -> Tensors:
        if cascade:
            return cascaded(image_bytes, cascade)
        every = tf.fill(tf.shape(image_bytes), True)
        return answer(forward.classify(image_bytes)) | {"deferred": every}

    @tf.function(input_signature=[IMAGE_BYTES, CLASS_INDEX], autograph=False)
    def gradcam(image_bytes: tf.Tensor, class_index: tf.Tensor) -> Tensors:
        return explain(image_bytes, class_index, guided=False)

    @tf.function(input_signature=[IMAGE_BYTES, CLASS_INDEX], autograph=False)
    def guided_gradcam(image_bytes: tf.Tensor, class_index: tf.Tensor) -> Tensors:
        return explain(image_bytes, class_index, guided=True)

    @tf.function(input_signature=[EXAMPLES], autograph=False)
    def examples(examples: tf.Tensor) -> Tensors:
        features = {"image_bytes": tf.io.FixedLenFeature((), tf.string)}
        raw = forward.classify(tf.io.parse_example(examples, features)["image_bytes"])
        return answer(raw) | (_as_fast(raw, cascade) if cascade else {})

    @tf.function(input_signature=[VOTES], autograph=False)
    def bag(votes: tf.Tensor) -> Tensors:
        pooled = pool_votes(votes, len(info.classes))
        outputs = _prediction(pooled.pop("logits"), info)
        called = outputs["class_index"]
        return outputs | {name: tf.gather(pooled[name], called, batch_dims=1) for name in pooled}

    signatures = [serving_default, pixels, fast, gradcam, guided_gradcam, examples]
    signatures += [bag] * bool(attention)
    return {each.__name__: each.get_concrete_function() for each in signatures}


def info_signature(info: ModelInfo) -> Signature:
    """A server's clients cannot read assets.extra."""

    @tf.function(input_signature=[ANYTHING], autograph=False)
    def model_info(anything: tf.Tensor) -> Tensors:
        return {"json": _for_each(anything, [info.model_dump_json()])[:, 0]}

    return model_info.get_concrete_function()


def _as_fast(raw: Tensors, cascade: Cascade) -> Tensors:
    """What `fast` would answer, so that TFMA scores both in one pass through the members."""
    own = raw["pooled"][:, cascade.columns]
    early = cascade.head.logits(own)
    deferred = cascade.defers(early, own)
    logits = tf.where(deferred[:, None], raw["logits"], early)
    return {"fast_probabilities": tf.nn.softmax(logits), "deferred": deferred}


def _prediction(logits: tf.Tensor, info: ModelInfo) -> Tensors:
    predicted, classes = decided(logits, info.operating_point), info.classes
    return {
        "probabilities": tf.nn.softmax(logits),
        "class_index": predicted,
        "label": tf.gather(classes, predicted),
        "class_names": _for_each(logits, classes),
    }


def _for_each(rows: tf.Tensor, names: list[str]) -> tf.Tensor:
    """Repeated for each image, because TF Serving's batching splits every output by row."""
    return tf.tile(tf.constant([names], tf.string), (tf.shape(rows)[0], 1))


def _checked(class_index: tf.Tensor, image_bytes: tf.Tensor, class_count: int) -> tf.Tensor:
    valid = tf.reduce_all((class_index >= -1) & (class_index < class_count))
    valid &= tf.equal(tf.size(class_index), tf.size(image_bytes))
    message = f"class_index needs one value for each image, from -1 to {class_count - 1}"
    with tf.control_dependencies([tf.debugging.Assert(valid, [message])]):
        return tf.identity(class_index)
