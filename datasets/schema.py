"""The schema that examples must meet. It is declared: one inferred from them could hardly fail."""

from pathlib import Path

from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

from histoline.common.errors import InputError
from histoline.datasets.inventory import COLUMN_PREFIX, ImageRecord, Inventory, Split
from histoline.datasets.sifting import SMALLEST_IMAGE_SIDE
from histoline.imaging.appearance import APPEARANCE

LARGEST_MAGNIFICATION = 2000


def declare_schema(inventory: Inventory) -> schema_pb2.Schema:
    """Only names come from the data: the training split's classes, and a manifest's columns."""
    text, number = schema_pb2.BYTES, schema_pb2.INT
    magnifications = {"min": 1, "max": LARGEST_MAGNIFICATION}
    optional = ["group", "subtype", *(COLUMN_PREFIX + name for name in inventory.column_names)]
    return schema_pb2.Schema(
        feature=[
            # Without an image domain, TFDV ranks the images as strings and exhausts the memory.
            _feature("image_bytes", text, image_domain={}),
            _feature("path", text),
            _feature("digest", text),
            _feature("label", text, string_domain={"value": inventory.classes}),
            _feature("label_index", number),
            _feature("width", number, int_domain={"min": SMALLEST_IMAGE_SIDE}),
            _feature("height", number, int_domain={"min": SMALLEST_IMAGE_SIDE}),
            _feature("magnification", number, required=False, int_domain=magnifications),
            *(_feature(name, schema_pb2.FLOAT) for name in APPEARANCE),
            *(_feature(name, text, required=False) for name in optional),
        ]
    )


def breaches(images: list[ImageRecord], feature: schema_pb2.Feature) -> list[str]:
    """The images outside a feature's domain. TFDV sees statistics, and cannot name them."""
    if feature.HasField("string_domain"):
        allowed = set(feature.string_domain.value)
        unknown = (image for image in images if image.feature(feature.name) not in allowed)
        return [
            f"{i.path}: training has no {feature.name} {i.feature(feature.name)}" for i in unknown
        ]
    if not feature.HasField("int_domain"):
        return []
    least, most = feature.int_domain.min, feature.int_domain.max or float("inf")
    return [
        f"{image.path}: {feature.name} {value} is "
        + (f"under {least}" if value < least else f"over {most}")
        for image in images
        if isinstance(value := image.feature(feature.name), int) and not least <= value <= most
    ]


def _feature(
    name: str, kind: int, *, required: bool = True, **domain: object
) -> schema_pb2.Feature:
    return schema_pb2.Feature(
        name=name,
        type=kind,
        presence={"min_fraction": int(required), "min_count": int(required)},
        value_count={"min": 1, "max": 1},
        **domain,
    )


def require_schema(inventory: Inventory) -> None:
    """ExampleValidator's check, for the commands that write no examples."""
    features = declare_schema(inventory).feature
    if outside := [line for each in features for line in breaches(inventory.images, each)]:
        raise InputError.listing("The data does not meet the schema:", outside)


def describe_anomalies(anomalies: str, inventory: Inventory, split: Split) -> list[str]:
    """The files at fault where they can be found, and else TFDV's own words."""
    (file,) = Path(anomalies, f"Split-{split}").iterdir()
    found = anomalies_pb2.Anomalies.FromString(file.read_bytes())
    features = {feature.name: feature for feature in declare_schema(inventory).feature}
    lines = []
    for name, info in sorted(found.anomaly_info.items()):
        files = breaches(inventory.split(split), features[name]) if name in features else []
        lines += files or [f"{split}, {name}: {info.description.strip()}"]
    if found.HasField("dataset_anomaly_info"):
        lines.append(f"{split}: {found.dataset_anomaly_info.description}")
    return lines
