"""Under TF_CONFIG every worker runs the same command. The chief leads; the others only train."""

import contextlib
import os
from collections.abc import Iterator

from histoline.common.display import Display


def takes_orders(display: Display) -> bool:
    """On a worker that is not the chief: helps until the chief has ended, and returns True."""
    if not os.environ.get("TF_CONFIG"):
        return False
    display.log_to()
    with display.step("Joining the cluster"):
        from histoline.trainer.tuning import devices, job

        devices.strategy()
    if devices.is_chief():
        return False
    with display.step("Assisting") as line:
        line.summary = f"took part in {len(list(job.assist()))} trainings"
    return True


@contextlib.contextmanager
def leading() -> Iterator[None]:
    """Lets the other workers go at the end. A chief that fails sends no word."""
    yield
    if os.environ.get("TF_CONFIG"):
        from histoline.trainer.tuning import devices

        devices.announce("")
