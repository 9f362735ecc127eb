"""Fingerprints what a traced function computes, wherever its code came from.

Each op is known by its kind, its options and its inputs' digests. Names do not count: Keras and
TensorFlow number them as they go, so they differ from one build to the next.
"""

import functools
import hashlib
from collections.abc import Callable, Iterable
from graphlib import TopologicalSorter
from typing import Any

import keras
import numpy as np
import tensorflow as tf

# Where a call runs, not what it computes.
PLACEMENT = "config_proto", "executor_type"


def graph_digest(traced: tf.types.experimental.ConcreteFunction) -> str:
    """Of its ops and constants, and of its variables' present values."""
    graph = traced.graph.as_graph_def()
    library = {each.signature.name: each for each in graph.library.function}

    @functools.cache
    def of_function(name: str) -> str:
        function = library[name]
        results = [function.ret[each.name] for each in function.signature.output_arg]
        results += [f"^{each}" for each in function.control_ret.values()]
        arguments = [each.name for each in function.signature.input_arg]
        return _of_body(function.node_def, arguments, results, of_function)

    results = [each.name for each in traced.outputs]
    results += [f"^{each.name}" for each in traced.graph.control_outputs]
    body = _of_body(graph.node, [each.op.name for each in traced.inputs], results, of_function)
    captured = [each for each in traced.captured_inputs if each.dtype != tf.resource]
    constants = [_hash(tf.io.serialize_tensor(each).numpy()) for each in captured]
    # A serialised tensor cannot pass 2 GB, and a variable can.
    arrays = (np.atleast_1d(each.numpy()) for each in variables_in(traced))
    constants += [f"{each.dtype}{each.shape}{_hash(each.view(np.uint8).data)}" for each in arrays]
    names = [path for path, _ in keras.tree.flatten_with_path(traced.structured_outputs)]
    return _hash(repr((body, constants, names)).encode())


def variables_in(traced: tf.types.experimental.ConcreteFunction) -> list[tf.Variable]:
    """In the order of their first use, which, unlike TensorFlow's own, is always the same."""
    by_handle = {id(each.handle): each for each in traced.variables}
    return [by_handle[id(each)] for each in traced.captured_inputs if id(each) in by_handle]


def computation_digest(model: keras.Model) -> str:
    """In training and out of it."""
    images = tf.TensorSpec((1, *model.inputs[0].shape[1:]))
    calls = (functools.partial(model, training=training) for training in (False, True))
    traces = (tf.function(call, autograph=False).get_concrete_function(images) for call in calls)
    return "".join(map(graph_digest, traces))


def _of_body(
    nodes: Iterable[Any],
    arguments: list[str],
    results: list[str],
    of_function: Callable[[str], str],
) -> str:
    digests = {name: f"argument {place}" for place, name in enumerate(arguments)}
    by_name = {node.name: node for node in nodes if node.name not in digests}

    def sources(edges: Iterable[str]) -> object:
        """Edges are `node:output`, in order, or `^node`, in any order."""
        data = [(digests[_node(e)], e.partition(":")[2]) for e in edges if e[0] != "^"]
        return data, sorted(digests[_node(e)] for e in edges if e[0] == "^")

    def option(value: Any) -> object:
        if functions := [value.func] if value.HasField("func") else value.list.func:
            return [of_function(each.name) for each in functions]
        return _hash(value.SerializeToString(deterministic=True))

    order = TopologicalSorter({name: map(_node, node.input) for name, node in by_name.items()})
    for node in (by_name[name] for name in order.static_order() if name in by_name):
        names = sorted(name for name in node.attr if name[0] != "_" and name not in PLACEMENT)
        options = [(name, option(node.attr[name])) for name in names]
        digests[node.name] = _hash(repr((node.op, sources(node.input), options)).encode())
    return _hash(repr(sources(results)).encode())


def _node(edge: str) -> str:
    return edge.lstrip("^").partition(":")[0]


def _hash(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()
