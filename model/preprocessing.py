"""Decodes and resizes images in the graph. Training and serving both use `decode` and `fit`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import tensorflow as tf

from histoline.imaging.depth import NEARLY_BLACK
from histoline.imaging.limits import (
    MAX_BYTES,
    MAX_PIXELS,
    MAX_SIDE,
    TOO_LONG,
    TOO_MANY_BYTES,
    TOO_MANY_PIXELS,
)
from histoline.model.export.info import Size
from histoline.model.hardware import by_device

PNG_MAGIC = b"\x89PNG"
JPEG_MAGIC = b"\xff\xd8\xff"
# Cache-sized batches are the fastest on a CPU, and they bound the memory that a request takes.
PIXELS_PER_BATCH = 8 * 224 * 224
BATCHES_AT_ONCE = 2

type Tensors = dict[str, tf.Tensor]
# RGB floats [n, height, width, 3] in 0..255, at each size that a member takes.
type Images = dict[Size, tf.Tensor]


@dataclass(frozen=True)
class Batch:
    images: Images
    transposed: tf.Tensor
    sides: tf.Tensor  # [n, 2]: each image's own height and width.

    @property
    def largest(self) -> Size:
        return max(self.images, key=lambda size: size.pixels)


def map_images(
    compute: Callable[[Batch], Tensors], image_bytes: tf.Tensor, sizes: Iterable[Size]
) -> Tensors:
    """Decode PNG or JPEG strings [N] a few at a time, and join what `compute` makes of them."""
    distinct = list(dict.fromkeys(sizes))
    size = batch_size(distinct)
    return in_batches(lambda few: compute(read_batch(few, distinct)), [image_bytes], size)


def batch_size(sizes: list[Size]) -> int:
    return max(1, PIXELS_PER_BATCH // max(each.pixels for each in sizes))


def in_batches(
    compute: Callable[..., Tensors], inputs: list[tf.Tensor], cpu_size: int, *, grows: bool = True
) -> Tensors:
    """Call `compute` on `cpu_size` rows of `inputs` at a time, or on more where a GPU runs it."""
    size = by_device(cpu_size) if grows else cpu_size
    specs = [tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in inputs]
    run = tf.function(compute, input_signature=specs, autograph=False)
    count = tf.shape(inputs[0])[0]
    with requiring(count > 0, "the request holds no image"):
        batch_count = (count + size - 1) // size

    def step(index: tf.Tensor, arrays: Tensors) -> tuple[tf.Tensor, Tensors]:
        results = run(*(each[index * size : (index + 1) * size] for each in inputs))
        return index + 1, {name: arrays[name].write(index, results[name]) for name in arrays}

    empty = {
        name: tf.TensorArray(like.dtype, batch_count, element_shape=like.shape, infer_shape=False)
        for name, like in run.get_concrete_function().structured_outputs.items()
    }
    _, arrays = tf.while_loop(
        lambda index, _: index < batch_count, step, (0, empty), parallel_iterations=BATCHES_AT_ONCE
    )
    return {name: array.concat() for name, array in arrays.items()}


def read_batch(image_bytes: tf.Tensor, sizes: list[Size]) -> Batch:
    """Takes encoded images, or their pixels."""

    def read(given: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor, tf.Tensor]:
        image = decode(given) if given.dtype == tf.string else _checked(given)
        return *fit(image, sizes), tf.shape(image)[:2]

    images, transposed, sides = tf.map_fn(
        read,
        image_bytes,
        fn_output_signature=(
            [tf.TensorSpec((each.height, each.width, 3), tf.float32) for each in sizes],
            tf.TensorSpec((), tf.bool),
            tf.TensorSpec([2], tf.int32),
        ),
    )
    return Batch(dict(zip(sizes, images, strict=True)), transposed, sides)


def fit(image: tf.Tensor, sizes: list[Size]) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Tissue has no up or down, so a portrait photo is transposed, not squashed, to landscape."""
    transposed = (tf.shape(image)[0] - tf.shape(image)[1]) * (sizes[0].height - sizes[0].width) < 0
    aligned = tf.cond(transposed, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    return [_resize(aligned, (size.height, size.width)) for size in sizes], transposed


def _resize(image: tf.Tensor, sides: tuple[int, int]) -> tf.Tensor:
    """Antialiasing is slow, and changes nothing where no side shrinks."""
    return tf.cond(
        tf.reduce_any(tf.shape(image)[:2] > sides),
        lambda: tf.image.resize(image, sides, antialias=True),
        lambda: tf.image.resize(image, sides),
    )


def thinned(images: tf.Tensor, step: int) -> tf.Tensor:
    """`images[:, ::step, ::step]`, which is slow as a slice."""
    return tf.nn.avg_pool2d(images, 1, step, "VALID")


def decode(encoded: tf.Tensor) -> tf.Tensor:
    is_jpeg = _starts_with(encoded, JPEG_MAGIC)
    with (
        requiring(tf.strings.length(encoded) <= MAX_BYTES, f"image is {TOO_MANY_BYTES}"),
        requiring(is_jpeg | _starts_with(encoded, PNG_MAGIC), "not a PNG or JPEG image"),
    ):
        return tf.cond(is_jpeg, lambda: _decode_jpeg(encoded), lambda: _decode_png(encoded))


def _checked(pixels: tf.Tensor) -> tf.Tensor:
    sides = tf.shape(pixels)[:2]
    with _within_limit(sides), requiring(tf.reduce_min(sides) > 0, "image has no pixels"):
        return tf.identity(pixels)


def _decode_jpeg(encoded: tf.Tensor) -> tf.Tensor:
    with _within_limit(tf.io.extract_jpeg_shape(encoded)[:2]):
        # The default method differs from Pillow's by up to 6 levels.
        return tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")


def _decode_png(encoded: tf.Tensor) -> tf.Tensor:
    size_field = tf.strings.substr(encoded, 16, 8)
    with _within_limit(tf.io.decode_raw(size_field, tf.int32, little_endian=False)):
        # Asking for three channels would drop alpha, and show whatever colour lies under it.
        rgba = tf.io.decode_png(encoded, channels=4)
    rgb, alpha = rgba[..., :3], rgba[..., 3:]
    # For a file with no alpha and under 8 bits, TensorFlow fills in the file's own maximum.
    depth = tf.cast(tf.io.decode_raw(tf.strings.substr(encoded, 24, 1), tf.uint8)[0], tf.int32)
    filler = tf.cast(tf.minimum(2**depth - 1, 255), tf.uint8)
    is_opaque = tf.reduce_all(tf.equal(alpha, filler))
    is_lit = tf.cond(
        depth > 8, lambda: tf.reduce_max(rgb) >= NEARLY_BLACK, lambda: tf.constant(True)
    )
    with requiring(is_lit, "image is nearly black as 16 bits: send it with 8"):
        return tf.cond(is_opaque, lambda: rgb, lambda: _on_white(rgb, alpha))


def _on_white(rgb: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    opacity = tf.cast(alpha, tf.float32) / 255
    return tf.cast(255.5 - (255 - tf.cast(rgb, tf.float32)) * opacity, tf.uint8)


def _starts_with(encoded: tf.Tensor, magic: bytes) -> tf.Tensor:
    return tf.equal(tf.strings.substr(encoded, 0, len(magic)), magic)


def _within_limit(sides: tf.Tensor) -> tf.control_dependencies:
    pixels = tf.reduce_prod(tf.cast(sides, tf.int64))
    with requiring(pixels <= MAX_PIXELS, f"image is {TOO_MANY_PIXELS}"):
        is_short = tf.reduce_max(sides) <= MAX_SIDE
    return requiring(is_short, f"image is {TOO_LONG}")


def requiring(condition: tf.Tensor, message: str) -> tf.control_dependencies:
    return tf.control_dependencies([tf.debugging.Assert(condition, [message])])
