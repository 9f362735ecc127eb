"""`histoline sweep`."""

from collections.abc import Sequence
from pathlib import Path

from histoline.cli.commands.runs import show_board
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.wording import counted
from histoline.pipeline.sweeps.past_runs import board_of_sweep
from histoline.pipeline.sweeps.plan import plan_sweep
from histoline.pipeline.sweeps.running import run_all
from histoline.settings.layers import parse_override


def run_sweep(
    source: str, out: Path, data_root: Path | None, overrides: Sequence[str], display: Display
) -> None:
    planned = plan_sweep(source, data_root, list(map(parse_override, overrides)))
    if not (ended := run_all(Path(source).stem, planned, out, display)):
        return
    index, faults = ended
    display.say()
    show_board(board_of_sweep(index, out), display)
    if faults:
        summary = f"{len(faults)} of {counted(len(planned), 'run')} failed."
        is_bad_input = all(isinstance(fault, InputError) for fault in faults)
        raise (InputError if is_bad_input else RuntimeError)(
            f"{summary} The same command tries again."
        )
