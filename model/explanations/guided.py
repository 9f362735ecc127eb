"""Guided backpropagation through the members, for Guided Grad-CAM.

At ReLU and swish alike, a gradient passes unchanged where both it and the activation are positive,
and is zero elsewhere. A squeeze-and-excitation gate counts as a constant: it is one number for a
whole channel, so its gradient would be spread evenly over the image.
"""

import tensorflow as tf

from histoline.model.explanations.gradcam import resized, stretched, upright
from histoline.model.preprocessing import Batch, Images
from histoline.model.private_tensorflow import gradient_rules

type Gradients = list[tf.Tensor | None]


def saliency(
    batch: Batch, images: Images, pooled: tf.Tensor, weights: tf.Tensor, heatmap: tf.Tensor
) -> tf.Tensor:
    """[N, height, width] at the input size: each pixel's guided gradient, times the heatmap."""
    rules = ((op, _rule_for(op)) for op in pooled.graph.get_operations())
    with gradient_rules({op: f"Histoline{rule}" for op, rule in rules if rule}):
        sources = list(images.values())
        gradients = tf.gradients(pooled, sources, weights, unconnected_gradients="zero")
    grid = batch.largest.height, batch.largest.width
    sizes = tf.add_n([resized(tf.reduce_sum(tf.abs(each), 3), grid) for each in gradients])
    return stretched(upright(sizes, batch) * resized(heatmap, grid))


def _rule_for(op: tf.Operation) -> str | None:
    if op.type == "Mul":
        values, factor = op.inputs
        if factor.op.type == "Sigmoid" and factor.op.inputs[0] is values:
            return "Activation"
        is_gate = factor.shape.rank == 4 and factor.shape[1:3] == (1, 1)
        return "Gate" if is_gate and values.shape[1:] != factor.shape[1:] else None
    if op.type in ("Conv2D", "DepthwiseConv2dNative"):
        return "Convolution"
    return {"Relu": "Activation", "Relu6": "Activation", "BiasAdd": "Bias"}.get(op.type)


@tf.RegisterGradient("HistolineActivation")
def _activation(op: tf.Operation, gradient: tf.Tensor) -> Gradients:
    passed = tf.raw_ops.ReluGrad(gradients=tf.nn.relu(gradient), features=op.outputs[0])
    return [passed, None][: len(op.inputs)]


@tf.RegisterGradient("HistolineGate")
def _gate(op: tf.Operation, gradient: tf.Tensor) -> Gradients:
    return [gradient * op.inputs[1], None]


# The last two are TensorFlow's own rules, less the weights' gradients, which would bloat the graph.
@tf.RegisterGradient("HistolineBias")
def _bias(op: tf.Operation, gradient: tf.Tensor) -> Gradients:
    return [gradient, None]


@tf.RegisterGradient("HistolineConvolution")
def _convolution(op: tf.Operation, gradient: tf.Tensor) -> Gradients:
    inputs, kernel = op.inputs
    backwards = getattr(tf.raw_ops, f"{op.type}BackpropInput")
    names = "strides", "padding", "explicit_paddings", "dilations"
    settings = {name: op.get_attr(name) for name in names}
    back = backwards(input_sizes=tf.shape(inputs), filter=kernel, out_backprop=gradient, **settings)
    return [tf.ensure_shape(back, inputs.shape), None]
