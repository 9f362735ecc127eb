"""A lock in a bucket, which a killed holder loses.

Each contender writes a ticket and then lists them all. S3 and GCS list every finished write, so of
two contenders at least one sees the other, and steps back. That needs no conditional write, which
some stores ignore, and no agreement between clocks.
"""

import contextlib
import itertools
import random
import threading
import time
import uuid
from collections.abc import Iterator

from histoline.common import buckets, progress
from histoline.common.errors import BucketError
from histoline.serving.bucket.place import BucketPlace

TICKETS = ".lock"
# A ticket that stays the same for so long is a dead process's.
LEASE_SECONDS = 60.0
RENEWALS = 12  # In that time.


class Lease:
    def __init__(self, base: BucketPlace) -> None:
        self._base, self._ticket = base, base / TICKETS / uuid.uuid4().hex
        self._first_seen: dict[tuple[str, str], float] = {}
        self._renewed = 0.0
        self._released = threading.Event()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        renewing = threading.Thread(target=self._keep, daemon=True)
        for tries in itertools.count():
            if self._take():
                break
            if tries == 1:
                progress.warn(
                    f"Waiting for another change to {self._base}. If that was killed, its lock "
                    f"lapses within {LEASE_SECONDS:.0f} s."
                )
            time.sleep(random.uniform(0.5, 1) * LEASE_SECONDS / RENEWALS)
        renewing.start()
        try:
            yield
        finally:
            self._released.set()
            renewing.join()
            with contextlib.suppress(BucketError):  # Then it lapses.
                buckets.delete(self._ticket.url)

    def confirm(self) -> None:
        """Before each write. It gives up well before a contender may take over."""
        # Not the monotonic clock, which stands still while the machine sleeps.
        if time.time() - self._renewed > LEASE_SECONDS * 2 / 3:
            raise BucketError(
                f"{self._base}: the lock could not be renewed in time. Run the command again."
            )

    def _take(self) -> bool:
        if self._is_contested():
            return False
        self._write()
        if self._is_contested():
            buckets.delete(self._ticket.url)
            return False
        return True

    def _is_contested(self) -> bool:
        """Removes the dead tickets on the way."""
        asked, is_contested = time.monotonic(), False
        for other in self._ticket.parent.objects().values():
            if other.url == self._ticket.url:
                continue
            since = self._first_seen.setdefault((other.url, other.version), time.monotonic())
            if asked - since > LEASE_SECONDS:
                buckets.delete(other.url)
            else:
                is_contested = True
        return is_contested

    def _keep(self) -> None:
        with contextlib.suppress(BucketError):
            while not self._released.wait(LEASE_SECONDS / RENEWALS):
                self.confirm()
                self._write(is_renewal=True)

    def _write(self, *, is_renewal: bool = False) -> None:
        sent = time.time()
        buckets.write(self._ticket.url, uuid.uuid4().hex.encode())
        if is_renewal:
            self.confirm()  # One that comes too late must not bring the lease back.
        self._renewed = sent
