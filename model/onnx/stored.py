"""A SavedModel's graph as it lies on the disk: nodes, functions and variables."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from histoline.model.export.info import GRAPH_FILE, INDEX_FILE
from histoline.model.private_tensorflow import SavedModel

type Node = Any  # A NodeDef.
type Edge = str  # `node`, `node:1` or, in a function, `node:output:1`.


@dataclass(frozen=True)
class Body:
    """A function, or the whole graph."""

    name: str
    nodes: dict[str, Node]
    arguments: list[str]
    results: list[Edge]

    def maker(self, edge: Edge) -> Node | None:
        """The node that computes it, past any that only pass it on. None for an argument."""
        while (node := self.nodes.get(node_name(edge))) and node.op == "Identity":
            edge = node.input[0]
        return node

    def having(self, *ops: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.op in ops]


class StoredGraph:
    def __init__(self, saved_model: Path) -> None:
        self._folder = saved_model
        (self._meta,) = SavedModel.FromString((saved_model / GRAPH_FILE).read_bytes()).meta_graphs
        graph, self._definition = self._meta.graph_def, tf.Graph().op_def_for_type
        self.signatures = self._meta.signature_def
        self.top = Body("model", _by_name(graph.node), [], [])
        self._functions = {each.signature.name: each for each in graph.library.function}

    def function(self, node: Node, attribute: str = "f") -> Body:
        function = self._functions[node.attr[attribute].func.name]
        return Body(
            function.signature.name.removeprefix("__inference").strip("_"),
            _by_name(function.node_def),
            [each.name for each in function.signature.input_arg],
            [function.ret[each.name] for each in function.signature.output_arg],
        )

    def place(self, edge: Edge, node: Node | None) -> int:
        """Which of the node's outputs it is."""
        match edge.split(":")[1:]:
            case [output, index] if node:
                names = [each.name for each in self._definition(node.op).output_arg]
                return names.index(output) + int(index)
            case [index]:
                return int(index)
        return 0

    def variables(self) -> dict[str, np.ndarray]:
        """By their handles' nodes. Only the function that restores them knows which is which."""
        call = self.top.nodes[self._meta.saver_def.restore_op_name]
        restore = self.function(call)
        handles = dict(zip(restore.arguments, call.input, strict=True))
        reader = tf.train.load_checkpoint(str((self._folder / INDEX_FILE).with_suffix("")))
        values = {}
        for assignment in restore.having("AssignVariableOp"):
            handle, value = inputs_of(assignment)
            source = restore.nodes[node_name(value)].input[0]
            keys = restore.nodes[node_name(restore.nodes[node_name(source)].input[1])]
            key = keys.attr["value"].tensor.string_val[int(source.rpartition(":")[2])]
            values[handles[handle]] = reader.get_tensor(key.decode())
        return values


def node_name(edge: Edge) -> str:
    return edge.partition(":")[0]


def inputs_of(node: Node) -> list[Edge]:
    """Without what it only waits for: checks of a request, which ONNX has no op for."""
    return [edge for edge in node.input if not edge.startswith("^")]


def shape_of(node: Node) -> list[int]:
    """Of its first output, with -1 for an unknown side."""
    return [side.size for side in node.attr["_output_shapes"].list.shape[0].dim]


def _by_name(nodes: Iterable[Node]) -> dict[str, Node]:
    return {node.name: node for node in nodes}
