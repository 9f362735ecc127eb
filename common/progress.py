"""How steps tell whoever runs them how far they are. Unheard where workers are remote."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator

logger = logging.getLogger("histoline.progress")
_is_heard = contextvars.ContextVar("is_heard", default=True)


def expect(total: int, unit: str) -> None:
    if _is_heard.get():
        logger.info("%d %s to go", total, unit, extra={"total": total, "unit": unit})


def advance(count: int = 1) -> None:
    # Even work that is not counted reports, since that is when a worker can stop it.
    logger.debug("%d done", count, extra={"advance": count if _is_heard.get() else 0})


@contextlib.contextmanager
def unheard() -> Iterator[None]:
    """For work that counts its own parts, inside work that is being counted."""
    token = _is_heard.set(False)
    try:
        yield
    finally:
        _is_heard.reset(token)


def warn(warning: str) -> None:
    """For the user's eyes, though the step goes on. Other warnings reach only the log."""
    logger.warning("%s", warning, extra={"warning": warning})


def summarise(summary: str) -> None:
    logger.info("%s", summary, extra={"summary": summary})
