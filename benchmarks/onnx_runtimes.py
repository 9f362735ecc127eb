"""An exported model in ONNX Runtime and OpenVINO, on real images: parity, and time.

Usage: onnx_runtimes.py WORKSPACE FILE.onnx [IMAGES]. The images are cut from BreakHis photos.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from measuring import REAL_DATA
from PIL import Image

from histoline.pipeline.environment import set_environment

set_environment()
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import onnxruntime  # noqa: E402
import openvino  # noqa: E402

from histoline.serving.onnx_parity import TOLERANCE, Pixels, compare, saved_answers  # noqa: E402
from histoline.serving.session import ModelSession  # noqa: E402
from histoline.serving.versions import find_saved_model  # noqa: E402

OUTPUTS = ["probabilities", "embedding", "heatmap"]
BATCH = 8


def batches_of(size: tuple[int, int], count: int) -> list[Pixels]:
    photos = sorted(REAL_DATA.glob("breakhis/**/*.jpg"))
    chosen = photos[:: len(photos) // count]
    crops = [np.asarray(Image.open(each).crop((0, 0, *size))) for each in chosen]
    return [np.stack(crops[start : start + BATCH]) for start in range(0, count, BATCH)]


def timed(run: Callable[[Pixels], object], batches: list[Pixels]) -> str:
    run(batches[0])
    wall, cpu = time.monotonic(), time.process_time()
    count = sum(len(each) for each in batches if run(each))
    spent = time.monotonic() - wall, time.process_time() - cpu
    return " | ".join(f"{1000 * each / count:.1f}" for each in spent)


def main(workspace: Path, file: Path, count: int) -> None:
    saved = ModelSession(find_saved_model(workspace))
    session = onnxruntime.InferenceSession(file)
    compiled = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    runtimes = {
        "ONNX Runtime": lambda x: dict(
            zip(OUTPUTS, session.run(OUTPUTS, {"pixels": x}), strict=True)
        ),
        "OpenVINO": lambda x: {port.any_name: each for port, each in compiled(x).items()},
    }
    own = batches_of((saved.info.image_size.width, saved.info.image_size.height), count)
    others = [batches_of(size, BATCH)[0] for size in ((700, 456), (61, 47), (200, 450))]
    expected = list(map(partial(saved_answers, saved), own + others))
    print(f"| Runtime | ms an image | CPU ms | {' | '.join(OUTPUTS)} | Images past the limit |")
    print("|---" * 7 + "|")
    print(f"| TensorFlow, `pixels` | {timed(lambda x: saved.call('pixels', {'pixels': x}), own)} |")
    for name, run in runtimes.items():
        found = compare(list(map(run, own + others)), expected).batches
        each = np.array([np.concatenate([batch[output] for batch in found]) for output in OUTPUTS])
        worst = " | ".join(f"{row.max():.0e}" for row in each)
        apart = f"{np.sum(each.max(axis=0) > TOLERANCE)} of {each.shape[1]}"
        print(f"| {name} | {timed(run, own)} | {worst} | {apart} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 32)
