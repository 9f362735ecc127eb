"""The tf.Example that holds one image, and the sharded files that hold a split."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import tensorflow as tf

from histoline.common.atomic import staged
from histoline.datasets.inventory import COLUMN_PREFIX, ImageRecord, Split
from histoline.datasets.samples import Sample, read_samples

RECORDED = {"path", "label", "group", "subtype", "magnification", "width", "height", "digest"}


def image_example(image: ImageRecord, encoded: bytes, classes: list[str]) -> bytes:
    known = image.model_dump(include=RECORDED, exclude_none=True) | image.appearance
    known |= {COLUMN_PREFIX + name: value for name, value in image.columns.items()}
    # A class that training lacks has no index. The schema reports it by name.
    index = classes.index(image.label) if image.label in classes else -1
    return as_example(known | {"label_index": index, "image_bytes": encoded})


def as_example(values: Mapping[str, float | str | bytes]) -> bytes:
    example = tf.train.Example()
    for name, value in values.items():
        feature = example.features.feature[name]
        if isinstance(value, int):
            feature.int64_list.value.append(value)
        elif isinstance(value, float):
            feature.float_list.value.append(value)
        else:
            feature.bytes_list.value.append(value.encode() if isinstance(value, str) else value)
    return bytes(example.SerializeToString())


def write_records(file: str, records: Iterable[bytes]) -> None:
    """A shard appears whole. Until then it lies outside its split, where TFX reads every file."""
    (folder := Path(file).parent).mkdir(exist_ok=True)
    # TFX expects gzip, but images and features hardly compress: store them.
    options = tf.io.TFRecordOptions("GZIP", compression_level=0)
    with (
        staged(Path(file), folder.parent) as partial,
        tf.io.TFRecordWriter(str(partial), options) as writer,
    ):
        for record in records:
            writer.write(record)


def clear_partial(examples: str) -> None:
    """Removes the shards that killed workers had begun."""
    for file in Path(examples).glob(".*"):
        file.unlink(missing_ok=True)


def split_folder(examples: str, split: Split) -> Path:
    """As in TFX's Examples artifact, so that its own components can read them."""
    return Path(examples, f"Split-{split}")


def shard_file(examples: str, split: Split, index: int, count: int, kind: str = "data") -> str:
    return f"{split_folder(examples, split)}/{kind}-{index:05}-of-{count:05}.gz"


def split_files(examples: str, split: Split) -> list[str]:
    return sorted(map(str, split_folder(examples, split).iterdir()))


def read_split(examples: str, split: Split) -> Iterator[Sample]:
    return read_samples(split_files(examples, split))
