"""What the user sees: a line for each step. Everything that libraries print goes to a log file."""

import contextlib
import logging
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from histoline.common.causes import as_input_error

NAME_WIDTH = 18
# Where the output is not a terminal, a long step says this often that it is alive.
PLAIN_UPDATE_SECONDS = 30


@dataclass
class StepLine:
    name: str
    summary: str = ""
    total: int = 0
    done: int = 0
    unit: str = ""

    @property
    def count(self) -> str:
        return f"{self.done:,}/{self.total:,} {self.unit}" if self.total else ""


class Display:
    """Takes over the process's standard output and error, so make only one."""

    def __init__(self) -> None:
        self.out, self.errors = _console(1), _console(2)
        self.log: Path | None = None
        self._is_log_temporary = self._is_interrupted = False

    def say(self, text: str = "", style: str | None = None) -> None:
        self.out.print(printable(text), style=style)

    def warn(self, text: str) -> None:
        self.errors.print(printable(text), style="yellow")

    def complain(self, text: str) -> None:
        self.errors.print(printable(text), style="red")

    def leave_standard_output(self) -> None:
        """For a command whose table goes there."""
        self.out = self.errors

    def log_to(self, path: Path | None = None) -> None:
        """Redirects the descriptors themselves, since TensorFlow's C++ writes straight to them."""
        self.discard_temporary_log()
        self._is_log_temporary = path is None
        if path is None:
            descriptor, name = tempfile.mkstemp(".log", "histoline-")
            os.close(descriptor)
            path = Path(name)
        self.log = path
        with path.open("ab") as file:
            for stream in sys.stdout, sys.stderr:
                stream.flush()
                os.dup2(file.fileno(), stream.fileno())
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")

    def discard_temporary_log(self) -> None:
        if self.log and self._is_log_temporary:
            with contextlib.suppress(OSError):  # Windows keeps a file that is open.
                self.log.unlink()

    def watch_for_interrupts(self) -> None:
        """Libraries wrap a KeyboardInterrupt or swallow it, so the signal itself is remembered."""

        def interrupt(*_: object) -> None:
            self._is_interrupted = True
            raise KeyboardInterrupt

        signal.signal(signal.SIGTERM, interrupt)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, interrupt)

    @contextlib.contextmanager
    def unwrapping(self) -> Iterator[None]:
        """Raises an interrupt or an InputError as itself, whatever it has become on the way."""
        try:
            yield
        except Exception as error:
            self._stop_if_interrupted()
            cause = as_input_error(error, self.log)
            if cause is None or cause is error:
                raise
            raise cause from error

    def _stop_if_interrupted(self) -> None:
        if self._is_interrupted:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[StepLine]:
        line, started = StepLine(name), time.monotonic()
        logger, listener = logging.getLogger("histoline.progress"), _StepListener(self, line)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
        logger.addHandler(listener)
        mark = "[red]✗[/]"
        try:
            bar = listener.bar if self.out.is_terminal else contextlib.nullcontext()
            with bar, self.unwrapping():
                self._stop_if_interrupted()
                yield line
                self._stop_if_interrupted()
            mark = "[green]✓[/]"
        finally:
            logger.removeHandler(listener)
            self.out.print(f"{mark} {name:{NAME_WIDTH}}", end="", markup=True)
            self.say(f"{time.monotonic() - started:6.1f} s  {line.summary}".rstrip(), "dim")


class _StepListener(logging.Handler):
    """Follows what `histoline.common.progress` logs."""

    def __init__(self, display: Display, line: StepLine) -> None:
        super().__init__()
        self._display, self._line, self._last_said = display, line, time.monotonic()
        self.bar = Progress(
            SpinnerColumn(),
            TextColumn(f"{line.name:{NAME_WIDTH}}"),
            TimeElapsedColumn(),
            BarColumn(24),
            TextColumn("{task.description}"),
            console=display.out,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=4,
        )
        self._task = self.bar.add_task("", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        line, fields = self._line, vars(record)
        if "total" in fields:
            line.total, line.unit, line.done = fields["total"], fields["unit"], 0
        if "warning" in fields:
            self._display.warn(fields["warning"])
        line.done += fields.get("advance", 0)
        line.summary = fields.get("summary", line.summary)
        # One short of the total, or the clock would stop while the step is still running.
        self.bar.update(
            self._task, total=line.total + 1, completed=line.done, description=line.count
        )
        is_due = time.monotonic() - self._last_said > PLAIN_UPDATE_SECONDS
        if is_due and line.done and not self._display.out.is_terminal:
            self._last_said = time.monotonic()
            self._display.say(f"  {line.name:{NAME_WIDTH}}{line.count}")


def printable(text: str) -> str:
    """A file's name must not be able to send commands to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader such as `head` has seen enough. The command's files are still wanted."""
        self.quiet = True
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self.file.fileno())


def _console(descriptor: int) -> Console:
    stream = os.fdopen(os.dup(descriptor), "w", errors="backslashreplace")
    return _Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)
