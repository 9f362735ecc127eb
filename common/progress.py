"""How steps tell whoever runs them how far they are. Unheard where workers are remote."""

import logging

logger = logging.getLogger("histoline.progress")


def expect(total: int, unit: str) -> None:
    logger.info("%d %s to go", total, unit, extra={"total": total, "unit": unit})


def advance(count: int = 1) -> None:
    logger.debug("%d done", count, extra={"advance": count})


def summarise(summary: str) -> None:
    logger.info("%s", summary, extra={"summary": summary})
