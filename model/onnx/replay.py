"""Builds a stored graph again without its calls and batching loops, and only as far as is asked."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import tensorflow as tf

from histoline.model.onnx.resizing import fitted, is_transposed
from histoline.model.onnx.stored import (
    Body,
    Edge,
    Node,
    StoredGraph,
    inputs_of,
    node_name,
    shape_of,
)
from histoline.model.onnx.substitutes import SUBSTITUTES

CALLS = "PartitionedCall", "StatefulPartitionedCall"

type Outputs = Callable[[int], tf.Tensor]  # A node's, by place. Each is built when it is asked for.
type Later = Callable[[], tf.Tensor]


@dataclass(frozen=True)
class Source:
    graph: StoredGraph
    images: tf.Tensor  # [N, 3, H, W] in 0..255. It stands wherever the graph had encoded images.
    constant: Callable[[Node], tf.Tensor]  # Of a Const, or of a variable's handle.


class Replay:
    """One call of one function."""

    def __init__(self, source: Source, body: Body, given: Mapping[str, Later]) -> None:
        """`given` has the arguments, and any nodes that are to be replaced."""
        self.source, self.body = source, body
        self._graph = tf.compat.v1.get_default_graph()
        self._made = {name: _always(later) for name, later in given.items()}

    def value(self, edge: Edge) -> tf.Tensor:
        pending = [node_name(edge)]
        # A loop's body may be the first to ask. In ONNX, it shares its names with the rest.
        with self._graph.as_default(), self._graph.name_scope(f"{self.body.name}/"):
            while pending:  # A network is too deep for recursion.
                if (name := pending[-1]) in self._made:
                    pending.pop()
                elif waiting := self._waiting(node := self.body.nodes[name]):
                    pending += reversed(waiting)
                else:
                    self._made[name] = functools.cache(self._build(node))
            place = self.source.graph.place(edge, self.body.nodes.get(node_name(edge)))
            return self._made[node_name(edge)](place)

    def result(self, place: int) -> tf.Tensor:
        return self.value(self.body.results[place])

    def _waiting(self, node: Node) -> list[str]:
        names = map(node_name, [] if node.op in RULES else inputs_of(node))
        return [name for name in names if name not in self._made]

    def _build(self, node: Node) -> Outputs:
        if rule := RULES.get(node.op):
            return rule(self, node)
        inputs = [self.value(edge) for edge in inputs_of(node)]
        if substitute := SUBSTITUTES.get(node.op):
            return tf.nest.flatten(substitute(node, *inputs)).__getitem__
        options = {name: value for name, value in node.attr.items() if not name.startswith("_")}
        return self._graph.create_op(node.op, inputs, attrs=options).outputs.__getitem__

    def inner(self, body: Body, edges: Sequence[Edge], given: Mapping[str, Later] = {}) -> "Replay":
        values = (functools.partial(self.value, edge) for edge in edges)
        return Replay(
            self.source, body, {**dict(zip(body.arguments, values, strict=True)), **given}
        )


def _call(outer: Replay, node: Node) -> Outputs:
    return outer.inner(outer.source.graph.function(node), inputs_of(node)).result


def _choice(outer: Replay, node: Node) -> Outputs:
    """Both branches run, which keeps the graph flat. Only stain normalisation has any."""
    condition, *edges = inputs_of(node)
    bodies = (outer.source.graph.function(node, f"{each}_branch") for each in ("then", "else"))
    branches = [outer.inner(body, edges) for body in bodies]
    return lambda place: tf.where(outer.value(condition), *(b.result(place) for b in branches))


def _batches(outer: Replay, node: Node) -> Outputs:
    """`in_batches`: its one call gets all the rows, whatever the size of the slices was."""
    body = outer.source.graph.function(node, "body")
    (call,) = body.having(*CALLS)

    def unsliced(part: Node) -> Later:
        return lambda: once.value(part.input[0])

    parts = [part for edge in inputs_of(call) if (part := body.maker(edge))]
    whole = {part.name: unsliced(part) for part in parts if part.op == "StridedSlice"}
    once = outer.inner(body, inputs_of(node), whole)
    return lambda place: once.value(_written(body, place))


def _each_image(outer: Replay, node: Node) -> Outputs:
    """`tf.map_fn`, by the node that stacks its results."""
    graph, loop = outer.source.graph, outer.body.nodes[node_name(node.input[0])]
    body, edges = graph.function(loop, "body"), inputs_of(loop)
    (item,) = body.having("TensorListGetItem")
    images = outer.value(edges[body.arguments.index(item.input[0])])
    if images is outer.source.images:
        return _always(lambda: _as_read(outer, node))

    def one(image: tf.Tensor) -> tf.Tensor:
        turn = outer.inner(body, edges, {item.name: lambda: image})
        return turn.value(_written(body, graph.place(node.input[0], loop)))

    return _always(lambda: _mapped(one, images))


def _mapped(compute: Callable[[tf.Tensor], tf.Tensor], images: tf.Tensor) -> tf.Tensor:
    """With `tf.map_fn`, the converter would transpose all the images in each turn."""
    count = tf.shape(images)[0]

    def step(index: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        return index + 1, done.write(index, compute(tf.gather(images, index)))

    empty = tf.TensorArray(images.dtype, count, element_shape=images.shape[1:])
    _, done = tf.while_loop(lambda index, _: index < count, step, (0, empty))
    return tf.reshape(done.stack(), (-1, *images.shape[1:]))


def _as_read(outer: Replay, stack: Node) -> tf.Tensor:
    """What `read_batch` gives: the images at one member's size, or whether each is transposed."""
    images, first = outer.source.images, outer.body.having(stack.op)[0]
    transposed = is_transposed(images, *shape_of(first)[1:3])
    if sides := shape_of(stack)[1:3]:
        return fitted(images, sides[0], sides[1], transposed)
    return tf.fill(tf.shape(images)[:1], transposed)


def _constant(outer: Replay, node: Node) -> Outputs:
    return _always(lambda: outer.source.constant(node))


def _written(body: Body, place: int) -> Edge:
    """What each turn of a loop adds to one of its lists."""
    (write,) = filter(None, [body.maker(body.results[place])])
    return write.input[2]


def _always(later: Later) -> Outputs:
    return lambda _: later()


# These ask only for the inputs that they need.
RULES: dict[str, Callable[[Replay, Node], Outputs]] = {
    **dict.fromkeys(CALLS, _call),
    **dict.fromkeys(("Const", "VarHandleOp"), _constant),
    **dict.fromkeys(("If", "StatelessIf"), _choice),
    **dict.fromkeys(("While", "StatelessWhile"), _batches),
    "TensorListStack": _each_image,
    "TensorListConcatV2": lambda outer, node: _always(lambda: outer.value(node.input[0])),
}
