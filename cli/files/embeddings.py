"""The file that `predict --embeddings` writes."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.common.bucket_paths import as_path
from histoline.common.errors import InputError
from histoline.datasets.unlabelled import Entry
from histoline.pipeline.outputs import Kind, Output, write_together

if TYPE_CHECKING:
    from histoline.serving.client import Prediction
    from histoline.serving.slides.embeddings import VectorFile


def _is_own(file: Path) -> bool:
    from histoline.serving.slides.embeddings import PATHS, is_embedding_file  # Slow to import.

    return is_embedding_file(file, PATHS)


EMBEDDINGS = Kind("from an earlier `predict --embeddings`", _is_own)


@dataclass(frozen=True)
class Embeddings:
    store: "VectorFile"
    paths: dict[Path, str]  # Each file, with its name in the table of results.
    version: int | None
    written: list[str] = field(default_factory=list)

    def take(self, file: Path, answer: "Prediction") -> "Prediction":
        """Returns the answer without its vector, so that the answers which are kept stay small."""
        if answer.version != self.version:
            raise InputError(
                "The server changed version, and two models' embeddings cannot be compared. "
                "Run it again."
            )
        assert answer.embedding is not None
        self.store.add(answer.embedding)
        self.written.append(self.paths[file])
        return replace(answer, embedding=None)


@contextlib.contextmanager
def embeddings_for(
    output: Output | None, entries: Sequence[Entry], model_id: str, version: int | None
) -> Iterator[Embeddings | None]:
    """The file is written when the block ends well, if any image was read."""
    if output is None:
        yield None
        return
    from histoline.serving.slides.embeddings import vector_file

    paths: dict[Path, str] = {}
    for entry in entries:
        paths.setdefault(as_path(entry.location), entry.path)
    with output.draft() as draft:
        with vector_file(draft, model_id, len(paths)) as store:
            yield (embeddings := Embeddings(store, paths, version))
            if not embeddings.written:
                return
            store.name_rows(embeddings.written)
        write_together({output: draft})
