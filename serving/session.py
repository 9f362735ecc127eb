"""Runs a SavedModel in a TF1 session, the way TF Serving loads and calls it."""

from collections.abc import Container, Sequence
from pathlib import Path

from histoline.common.memory import trim_memory
from histoline.model.export.info import GRAPH_FILE, INDEX_FILE
from histoline.model.export.integrity import check_whole
from histoline.model.export.tensors import Arrays, to_arrays
from histoline.model.export.warmup import read_warmup
from histoline.model.hardware import check_gpu, has_gpu
from histoline.model.private_runtime import ConfigProto, Graph, Session, errors, import_graph_def
from histoline.model.private_tensorflow import SavedModel, SignatureDef

# On a CPU, TensorFlow's other passes over the graph gain nothing, and slow each first call.
OPTIMISERS = "pruning", "function", "common_subgraph_elimination", "constfold", "remap"
INITIALISER = "__saved_model_init_op"


class ModelSession:
    def __init__(self, saved_model: Path) -> None:
        self.path, self.info = saved_model, check_whole(saved_model)
        check_gpu()
        (meta_graph,) = SavedModel.FromString((saved_model / GRAPH_FILE).read_bytes()).meta_graphs
        self._session = Session(graph=Graph(), config=_config())
        with self._session.graph.as_default():
            import_graph_def(meta_graph.graph_def, name="")
        saver = meta_graph.saver_def
        self._restore_op, self._checkpoint = saver.restore_op_name, saver.filename_tensor_name
        self.has_variables = any(node.op == "VarHandleOp" for node in meta_graph.graph_def.node)
        # Copies, since a part of the message would keep all of it, weights included, in memory.
        self.signatures: dict[str, SignatureDef] = {
            name: SignatureDef.FromString(signature.SerializeToString())
            for name, signature in meta_graph.signature_def.items()
        }
        self.called: frozenset[str] = frozenset()
        del meta_graph, saver
        # Most models hold their weights as constants, and restoring nothing takes a second.
        if self.has_variables:
            self.restore()
        trim_memory()

    def restore(self) -> None:
        """What TF Serving runs on loading any model, even one without variables."""
        checkpoint = (self.path / INDEX_FILE).with_suffix("")
        initialisers = [each.name for each in self.signatures[INITIALISER].outputs.values()]
        self._session.run([self._restore_op, *initialisers], {self._checkpoint: str(checkpoint)})

    def call(self, signature: str, inputs: Arrays, outputs: Sequence[str] = ()) -> Arrays:
        definition = self.signatures[signature]
        # Always all of them: for each new set, TensorFlow optimises and keeps another graph.
        fetches = {name: tensor.name for name, tensor in definition.outputs.items()}
        feeds = {definition.inputs[name].name: value for name, value in inputs.items()}
        results: Arrays = self._session.run(fetches, feeds)
        if signature not in self.called:  # Optimising its graph took many copies of the weights.
            self.called |= {signature}
            trim_memory()
        return {name: results[name] for name in outputs or results}

    def warm_up(self, signatures: Container[str]) -> None:
        """A signature's first call takes a second or more, and memory that it then keeps."""
        for request in read_warmup(self.path):
            if (name := request.model_spec.signature_name) in signatures:
                self.call(name, to_arrays(request.inputs))


def _config() -> ConfigProto:
    if has_gpu():
        return ConfigProto()
    passes = {"optimizers": OPTIMISERS, "meta_optimizer_iterations": "ONE"}
    return ConfigProto(graph_options={"rewrite_options": passes})


def cause_of(error: errors.OpError) -> str:
    """The error's own words, without the stack traces and node names that TensorFlow adds."""
    lines = error.message.split("[[{{node")[0].strip().splitlines()
    return str(lines[-1].strip()) if lines else type(error).__name__
