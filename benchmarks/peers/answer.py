"""A peer that classifies in its own process: `answer.py KIND NETWORK HEAD_FILE WIDTH HEIGHT`.

It reads pickled jobs from its input, and writes each one's time and answers to its output.
"""

import pickle
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from networks import Ensemble, read_image, read_images
from scipy.special import softmax

# From encoded images, and how many to take at a time, to their answers.
Answerer = Callable[[list[bytes], int], dict[str, np.ndarray]]


def grad_cam(model: Ensemble, size: list[int]) -> Answerer:
    """At its quickest: with the members frozen, the backward pass ends at the last maps."""
    from pytorch_grad_cam import GradCAM

    layer = model.features.last_maps
    model.requires_grad_(False)
    # Histoline measures a cut member's maps from their training means.
    is_last = model.features.is_last()
    usual, model.mean = model.mean[is_last, None, None], model.mean * ~is_last
    layer.register_forward_pre_hook(lambda _, inputs: (inputs[0] - usual).requires_grad_())
    # It takes its input's axes for PyTorch's.
    model.register_forward_pre_hook(lambda _, inputs: inputs[0].permute(0, 2, 3, 1))
    cam = GradCAM(model, [layer])

    def answer(encoded: list[bytes], batch: int) -> dict[str, np.ndarray]:
        maps, logits = [], []
        for start in range(0, len(encoded), batch):
            images = read_images(encoded[start : start + batch], size)
            maps.append(cam(images.permute(0, 3, 1, 2), targets=None))
            logits.append(cam.outputs.detach().numpy())
        return {"probabilities": softmax(np.vstack(logits), 1), "map": np.vstack(maps)}

    return answer


def open_vino(model: Ensemble, size: list[int], precision: str) -> Answerer:
    """Compiled for one shape: once for latency, and once for throughput."""
    import openvino

    shape = [1, size[1], size[0], 3]
    converted = openvino.convert_model(model, example_input=torch.zeros(shape), input=shape)
    queues = [
        openvino.AsyncInferQueue(
            openvino.compile_model(
                converted, "CPU", {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": hint}
            )
        )
        for hint in ("LATENCY", "THROUGHPUT")
    ]
    logits: dict[int, np.ndarray] = {}

    def keep(request: Any, row: int) -> None:
        logits[row] = request.get_output_tensor().data.copy()

    for queue in queues:
        queue.set_callback(keep)

    def answer(encoded: list[bytes], batch: int) -> dict[str, np.ndarray]:
        queue = queues[batch > 1]
        for row, each in enumerate(encoded):
            queue.start_async(read_image(each, size)[None], row)
        queue.wait_all()
        return {"probabilities": softmax(np.vstack([logits[n] for n in range(len(encoded))]), 1)}

    return answer


def main(kind: str, network: str, head_file: str, *sides: str) -> None:
    model, size = Ensemble(network, head_file).eval(), list(map(int, sides))
    answer = grad_cam(model, size) if kind == "cam" else open_vino(model, size, kind)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        job = pickle.load(sys.stdin.buffer)
        started = time.perf_counter()
        answers = answer(*job)
        pickle.dump((time.perf_counter() - started, answers), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
