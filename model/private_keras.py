"""Every use of Keras outside its public API, each with its reason."""

from collections.abc import Callable
from typing import Any

import keras


def calls_in(model: keras.Model) -> list[Any]:
    """Each call's `operation`, `input_tensors` and `outputs`. `layers` omits ops and repeats."""
    return [node for level in model._nodes_by_depth.values() for node in level]


def run_with(model: keras.Model, inputs: Any, call: Callable[..., Any]) -> Any:
    """With `call` in place of each layer. `clone_model` does so only for symbolic tensors."""
    return model._run_through_graph(inputs, call_fn=call)
