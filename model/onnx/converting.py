"""From a SavedModel's `gradcam` signature, which every release has, to a flat ONNX graph."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx import optimizer, tfonnx

from histoline.common.errors import InputError
from histoline.model.export.info import ModelInfo
from histoline.model.onnx.replay import Replay, Source
from histoline.model.onnx.stored import Node, StoredGraph, node_name
from histoline.model.onnx.substitutes import HANDLERS
from histoline.model.preprocessing import Tensors

OPSET = 17
# Tables of this size go round the converter, which copies all that it sees and stops at 2 GB.
LEAST_SET_ASIDE = 2**16

type Weights = dict[str, np.ndarray]
type Output = Callable[[str], tf.Tensor]  # By its name in the signature.


@dataclass(frozen=True)
class Converted:
    model: onnx.ModelProto
    weights: Weights  # The graph names these, and does not hold them.


def convert(saved_model: Path) -> Converted:
    """From `pixels` of any size to `probabilities`, `embedding`, `heatmap` and any `vote`."""
    has_votes = ModelInfo.read(saved_model).aggregator.by_attention

    def build(pixels: tf.Tensor, run: Callable[[tf.Tensor], Output]) -> Tensors:
        output = run(tf.transpose(pixels, (0, 3, 1, 2)))
        return {
            "probabilities": output("probabilities"),
            "embedding": _embedding(output("unfamiliarity")),
            "heatmap": output("heatmap"),
        } | ({"vote": output("vote")} if has_votes else {})

    return _converted(saved_model, tf.TensorSpec((None, None, None, 3), tf.uint8, "pixels"), build)


def convert_plainly(saved_model: Path, side: int) -> Converted:
    """As PyTorch's classifiers are: from `images` [N, 3, side, side] in 0..1 to `logits`."""

    def build(images: tf.Tensor, run: Callable[[tf.Tensor], Output]) -> Tensors:
        return {"logits": run(images * 255)("logits")}

    return _converted(saved_model, tf.TensorSpec((None, 3, side, side), name="images"), build)


def _embedding(distance: tf.Tensor) -> tf.Tensor:
    """`Familiarity.embedding`, from the offsets behind `distance`, which old models have too."""
    offsets = distance
    for _ in "Sqrt", "Sum", "Mul":
        offsets = offsets.op.inputs[0]
    return offsets * math.sqrt(offsets.shape[1])


class _Flattening:
    def __init__(self, saved_model: Path) -> None:
        self._stored, self.graph = StoredGraph(saved_model), tf.Graph()
        self._variables = self._stored.variables()
        self.weights: Weights = {}

    def run(self, images: tf.Tensor) -> Output:
        signature = self._stored.signatures["gradcam"]
        encoded, asked = (signature.inputs[each].name for each in ("image_bytes", "class_index"))
        predicted = tf.fill(tf.shape(images)[:1], np.int64(-1))
        given = {node_name(encoded): lambda: images, node_name(asked): lambda: predicted}
        replay = Replay(Source(self._stored, images, self._constant), self._stored.top, given)
        return lambda name: replay.value(signature.outputs[name].name)

    def _constant(self, node: Node) -> tf.Tensor:
        if (value := self._variables.get(node.name)) is None:
            value = tf.make_ndarray(node.attr["value"].tensor)
        if value.size < LEAST_SET_ASIDE or value.ndim > 2:  # It must turn a convolution's kernel.
            return tf.constant(value)
        with self.graph.as_default():
            held = tf.compat.v1.placeholder(value.dtype, value.shape, "weights")
        self.weights[held.name] = value
        return held


def _converted(saved_model: Path, spec: tf.TensorSpec, build: Callable[..., Tensors]) -> Converted:
    flat = _Flattening(saved_model)
    with flat.graph.as_default():
        given = tf.compat.v1.placeholder(spec.dtype, spec.shape, spec.name)
        ends = [given, *(tf.identity(v, name) for name, v in build(given, flat.run).items())]
    try:
        graph = tfonnx.process_tf_graph(
            flat.graph,
            opset=OPSET,
            custom_op_handlers=HANDLERS,
            input_names=[given.name, *flat.weights],
            output_names=[each.name for each in ends[1:]],
            tensors_to_rename={each.name: each.op.name for each in ends},
        )
    except ValueError as error:
        raise InputError(f"{saved_model} cannot be put into ONNX: {error}") from error
    if unknown := sorted({n.type for n in graph.get_nodes() if not _is_known(n)}):
        raise InputError(f"{saved_model} cannot be put into ONNX, which lacks {', '.join(unknown)}")
    model = optimizer.optimize_graph(graph, catch_errors=False).make_model("")
    del model.graph.input[1:]
    for each in model.graph.node:
        if each.op_type == "Loop":
            _rename_carried(onnx.helper.get_node_attr_value(each, "body"))
    for value, tensor in zip([*model.graph.input, *model.graph.output], ends, strict=True):
        _name_sides(value, tensor.shape)
    return Converted(model, flat.weights)


def _is_known(node: Any) -> bool:
    """tf2onnx leaves an op that it has no translation for as it is."""
    return bool(node.is_const() or node.is_graph_input() or onnx.defs.has(node.type))


def _rename_carried(body: onnx.GraphProto) -> None:
    """OpenVINO refuses a loop that gives back one of its inputs under the same name."""
    inputs = {each.name for each in body.input}
    for output in (each for each in body.output if each.name in inputs):
        body.node.append(onnx.helper.make_node("Identity", [output.name], [f"{output.name}/next"]))
        output.name += "/next"


def _name_sides(value: onnx.ValueInfoProto, shape: tf.TensorShape) -> None:
    sides = [known or name for known, name in zip(shape, "NHWC", strict=False)]
    value.type.CopyFrom(onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, sides))
