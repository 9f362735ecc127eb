"""`histoline sweep`: trains and scores every run of a sweep file, and pushes nothing."""

import contextlib
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.imaging.errors import InputError
from histoline.pipeline.cluster import leading, takes_orders
from histoline.pipeline.commands.runs import show_board
from histoline.pipeline.config import Config, parse_override
from histoline.pipeline.display import Display
from histoline.pipeline.preflight import check_apart
from histoline.pipeline.readiness import check_weight_files
from histoline.pipeline.sweeps.board import board_of
from histoline.pipeline.sweeps.plan import Planned, plan_sweep
from histoline.pipeline.sweeps.records import RESULT_FILE, Entry, Index, Result
from histoline.pipeline.workspace import Workspace

if TYPE_CHECKING:
    from histoline.pipeline.sweeps.examples import Examples

CUT_SHORT = "cut short"


def run_sweep(
    source: str, out: Path, data_root: Path | None, overrides: Sequence[str], display: Display
) -> None:
    planned = plan_sweep(source, data_root, list(map(parse_override, overrides)))
    workspace = Workspace(out.resolve())
    for run in planned:
        if isinstance(run.config, Config):
            check_apart(workspace, run.data, run.config)
    if takes_orders(display):
        return
    entries = [Entry.model_validate(run, from_attributes=True) for run in planned]
    index = Index(name=Path(source).stem, folds=planned[0].folds, entries=entries)
    with workspace.locked():
        workspace.sweeps.mkdir(exist_ok=True)
        display.log_to(workspace.sweeps / f"{index.name}.log")
        check_weight_files(*(run.config for run in planned if isinstance(run.config, Config)))
        with leading():
            faults = _run_all(planned, index, workspace, display)
    display.say()
    show_board(board_of(index, out), display)
    if faults:
        summary = f"{len(faults)} of {len(planned)} runs failed. The same command tries them again"
        is_bad_input = all(isinstance(fault, InputError) for fault in faults)
        raise (InputError if is_bad_input else RuntimeError)(f"{summary}.")


def _run_all(
    planned: list[Planned], index: Index, workspace: Workspace, display: Display
) -> list[Exception]:
    from histoline.pipeline.sweeps.examples import Examples

    file, examples, faults = workspace.sweeps / f"{index.name}.json", Examples(), []
    _carry_over(file, index)
    # A run that took the whole process down, for want of memory perhaps, goes last.
    pairs = zip(planned, index.entries, strict=True)
    queue = sorted(pairs, key=lambda pair: pair[1].error == CUT_SHORT)
    for number, (run, entry) in enumerate(queue, start=1):
        entry.folder, entry.error = None, CUT_SHORT
        index.write(file)
        try:
            with display.step(f"Run {number} of {len(queue)}") as line:
                line.summary = f"{run.column}; {run.row}; seed {run.seed}"
                entry.folder, result = _result(run, examples, workspace)
                line.summary += f": {result.validation_balanced_accuracy:.1%} in validation"
            entry.error = None
        except Exception as error:
            traceback.print_exc()
            faults.append(error.with_traceback(None))
            is_worded = isinstance(error, InputError)
            entry.error = (
                str(error) if is_worded else f"{type(error).__name__}: {str(error)[-300:]}"
            )
            display.complain(f"  {entry.error}")
    index.write(file)
    return faults


def _result(run: Planned, examples: "Examples", workspace: Workspace) -> tuple[str, Result]:
    from histoline.pipeline.sweeps.trial import run_trial, trial_key
    from histoline.trainer.cache import Cache

    if isinstance(run.config, InputError):
        raise run.config
    inventories = examples.inventories(run.data, run.config, run.folds)
    folder = workspace.sweeps / "runs" / trial_key(run.config, inventories)
    if (folder / RESULT_FILE).exists():
        result = Result.model_validate_json((folder / RESULT_FILE).read_bytes())
    else:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.yaml").write_text(run.config.to_yaml(run.data), encoding="utf-8")
        result = run_trial(run.config, inventories, Cache(workspace.cache), folder)
    return str(folder.relative_to(workspace.root)), result


def _carry_over(file: Path, index: Index) -> None:
    """Until a run has had its turn, the index keeps what the last sweep knew of it."""
    with contextlib.suppress(FileNotFoundError, InputError):
        earlier = {_identity(entry): entry for entry in Index.read(file).entries}
        for entry in index.entries:
            if known := earlier.get(_identity(entry)):
                entry.folder, entry.error = known.folder, known.error


def _identity(entry: Entry) -> tuple[str, str, int]:
    return entry.row, entry.column, entry.seed
