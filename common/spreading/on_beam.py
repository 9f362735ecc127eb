"""Spreads work over a Beam runner, which by default is this process."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from histoline.common.atomic import write_atomically


@dataclass(frozen=True)
class OnBeam:
    options: PipelineOptions
    scratch: Path  # The results come back through this folder.

    @property
    def is_in_process(self) -> bool:
        runner = self.options.view_as(StandardOptions).runner
        mode = self.options.view_as(DirectOptions).direct_running_mode
        return bool(runner == "FnApiRunner" and mode == "in_memory")

    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            tasks = [(f"{folder}/{n}", pickle.dumps(item)) for n, item in enumerate(items)]
            files = [Path(file) for file, _ in tasks]
            with beam.Pipeline(options=self.options) as pipeline:
                _ = pipeline | beam.Create(tasks) | beam.Map(_work_into, pickle.dumps(function))
            del tasks, pipeline, _
            for file in files:
                yield pickle.loads(file.read_bytes())


def _work_into(task: tuple[str, bytes], function: bytes) -> None:
    file, item = task
    result = pickle.loads(function)(pickle.loads(item))
    write_atomically(Path(file), pickle.dumps(result), durable=False)
