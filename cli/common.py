"""What the commands share: options, and the way that they end."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from histoline.common.cuda import prepare_cuda
from histoline.common.errors import InputError
from histoline.common.extras import require_extra

if TYPE_CHECKING:
    from histoline.common.display import Display

OUR_FAULT, BAD_INPUT, NOT_BLESSED, INTERRUPTED = 1, 2, 3, 130

Data = Annotated[
    str,
    Argument(
        help="A folder of images or of slides, or a manifest (CSV, TSV, xlsx); local, or in a "
        "bucket."
    ),
]
ConfigSource = Annotated[
    str,
    Option(
        "--config",
        metavar="PRESET|FILE",
        help="A YAML file, or default, quick, accurate, large, tuned, paper_a, paper_a_large, "
        "paper_b, stack_1a to stack_4d.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as split.seed=1."),
]
ModelName = Annotated[
    str | None, Option("--name", help="The model's name, where that is not `histoline`.")
]
Server = Annotated[
    str | None,
    Option(metavar="HOST:PORT", help="Ask this server; over TLS with grpcs:// in front."),
]
Model = Annotated[Path | None, Option(metavar="DIR", help="Or load this workspace or SavedModel.")]
Host = Annotated[str, Option(help="The address to listen on.")]
PagePort = Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")]
HostNames = Annotated[
    list[str] | None, Option(metavar="NAME", help="Another name that browsers reach it by.")
]


def refuse_idle(context: typer.Context, names: list[str], when: str) -> None:
    """For options that were given, and can have no effect."""
    for option in context.command.params:
        if option.name in names and context.params[option.name] not in (option.default, (), []):
            raise InputError(f"{option.opts[0]} does nothing {when}")


@contextlib.contextmanager
def command(*, needs_pipeline: bool = False) -> Iterator["Display"]:
    """Turns whatever goes wrong into one message and an exit status."""
    from histoline.common.display import Display

    display = Display()
    display.watch_for_interrupts()
    try:
        if needs_pipeline:
            require_extra("pipeline")
            prepare_cuda()
        with display.unwrapping():
            yield display
    except InputError as error:
        display.complain(f"Error: {error}")
        display.discard_temporary_log()
        raise typer.Exit(BAD_INPUT) from error
    except KeyboardInterrupt as error:
        display.complain("Interrupted.")
        display.discard_temporary_log()
        raise typer.Exit(INTERRUPTED) from error
    except Exception as error:
        traceback.print_exc()
        # Errors from Beam's workers and TensorFlow's graphs start with a traceback.
        cause = str(error).strip().rpartition("\n")[2][:300]
        log = f"\nThe details are in {display.log}" if display.log else ""
        display.complain(f"Histoline failed: {type(error).__name__}: {cause}{log}")
        raise typer.Exit(OUR_FAULT) from error
    display.discard_temporary_log()
