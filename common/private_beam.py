"""Every use of Beam outside its public API, each with its reason."""

import contextlib
from collections.abc import Iterator

from apache_beam.options.pipeline_options import StandardOptions


@contextlib.contextmanager
def default_runner(name: str) -> Iterator[None]:
    """BeamDagRunner takes no options, and Beam's own default downloads a binary."""
    usual, StandardOptions.DEFAULT_RUNNER = StandardOptions.DEFAULT_RUNNER, name
    try:
        yield
    finally:
        StandardOptions.DEFAULT_RUNNER = usual
