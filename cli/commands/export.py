"""`histoline export`."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.extras import require_extra
from histoline.model.export.info import ModelInfo
from histoline.model.onnx import wsinfer
from histoline.model.onnx.files import is_model_file, is_weights_file, weights_file, write_model
from histoline.pipeline.outputs import Kind, Output, check_distinct, write_together
from histoline.serving.slides.request import Scale
from histoline.serving.versions import find_saved_model

MODEL = Kind("from an earlier `histoline export`", is_model_file)
WEIGHTS = Kind(MODEL.name, is_weights_file)
CONFIG = Kind(MODEL.name, wsinfer.is_config)


@dataclass(frozen=True)
class Target:
    output: Output
    side: int | None = None  # For WSInfer, whose patches have one size.


def export_model(
    source: ModelSource,
    file: Path | None,
    for_wsinfer: Path | None,
    microns: float | None,
    display: Display,
) -> None:
    if not (file or for_wsinfer):
        raise InputError("Say what to write: --onnx FILE, --wsinfer DIR, or both")
    require_extra("onnx")
    scale = Scale(None, microns, None)
    source.check(display)
    saved = find_saved_model(Path(str(source.folder)), source.name)
    info = ModelInfo.read(saved)
    if microns or for_wsinfer:
        info = info.model_copy(update={"microns_per_pixel": scale.of_model(info)[1]})
    targets = [Target(Output("--onnx", file, MODEL))] if file else []
    contents: dict[Output, bytes | Path] = {}
    if for_wsinfer:
        if (traced := for_wsinfer / wsinfer.TRACED_FILE).exists():
            raise InputError(f"{traced} would be run under the new config. Delete it first.")
        model = Output("--wsinfer", for_wsinfer / wsinfer.MODEL_FILE, MODEL)
        targets.append(Target(model, wsinfer.patch_side(info)))
        config = Output("--wsinfer", for_wsinfer / wsinfer.CONFIG_FILE, CONFIG)
        contents[config] = wsinfer.config_of(info)
    _claim([*(each.output for each in targets), *contents])
    display.log_to()
    with contextlib.ExitStack() as stack:
        drafts = {each: stack.enter_context(each.output.draft()) for each in targets}
        with display.step("Converting"):
            for target, draft in drafts.items():
                contents |= _convert(saved, info, target, draft)
        with display.step("Checking") as line:
            line.summary = _check(saved, info, drafts)
        write_together(contents)
    for output in contents:
        display.say(f"Wrote {output.path}")


def _claim(outputs: list[Output]) -> None:
    check_distinct(outputs)
    for output in outputs:
        if output.is_stream and not output.path.is_dir():
            raise InputError(
                f"{output.option} takes an ordinary file, and {output.path} is not one"
            )
        output.check()


def _convert(saved: Path, info: ModelInfo, target: Target, draft: Path) -> dict[Output, Path]:
    """Any weights come first, so that they are in place before the graph that names them."""
    from histoline.model.onnx.converting import convert, convert_plainly

    write_model(convert_plainly(saved, target.side) if target.side else convert(saved), info, draft)
    output = target.output
    apart = Output(output.option, weights_file(output.path, info), WEIGHTS)
    made = {apart: weights_file(draft, info), output: draft}
    return {each: file for each, file in made.items() if file.exists()}


def _check(saved: Path, info: ModelInfo, drafts: dict[Target, Path]) -> str:
    """One runtime at a time, since a transformer takes gigabytes in each."""
    from histoline.serving import onnx_parity
    from histoline.serving.session import ModelSession

    images = onnx_parity.trial_images(info)
    found = [
        onnx_parity.onnx_answers(draft, images[:1] if target.side else images)
        for target, draft in drafts.items()
    ]
    model = ModelSession(saved)
    expected = [onnx_parity.saved_answers(model, each) for each in images]
    parities = [onnx_parity.compare(each, expected[: len(each)]) for each in found]
    for parity in parities:
        parity.require(info)
    return "; ".join(map(str, parities))
