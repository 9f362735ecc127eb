"""DeclaredSchema, and DataGate, which stops a run where the data is anomalous or a split leaks."""

from pathlib import Path

from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import ExampleAnomalies, Schema
from tfx.utils import io_utils

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.components.annotations import InputArtifact, OutputArtifact
from histoline.components.artifacts import Findings, load
from histoline.components.step import step
from histoline.datasets.inventory import SPLITS, Inventory, Split
from histoline.datasets.leaks import require_no_leaks
from histoline.datasets.schema import breaches, declare_schema


@step()
def DeclaredSchema(inventory: InputArtifact[Findings], schema: OutputArtifact[Schema]) -> None:
    declared = declare_schema(load(Inventory, inventory))
    io_utils.write_pbtxt_file(str(Path(schema.uri, "schema.pbtxt")), declared)


@step()
def DataGate(
    inventory: InputArtifact[Findings],
    anomalies: InputArtifact[ExampleAnomalies],
    clearance: OutputArtifact[Findings],
) -> None:
    """`clearance` is empty. Steps take it as an input so that they cannot run without it."""
    table = load(Inventory, inventory)
    if problems := [line for split in SPLITS for line in _anomalies(anomalies, table, split)]:
        raise InputError.listing("The data does not meet the schema:", problems)
    require_no_leaks(table)
    progress.summarise("no anomalies" + (", no leaks" if table.protocol == "group" else ""))


def _anomalies(artifact: ExampleAnomalies, inventory: Inventory, split: Split) -> list[str]:
    """The files at fault where they can be found, and else TFDV's own words."""
    (file,) = Path(artifact_utils.get_split_uri([artifact], split)).iterdir()
    found = anomalies_pb2.Anomalies.FromString(file.read_bytes())
    features = {feature.name: feature for feature in declare_schema(inventory).feature}
    lines = []
    for name, info in sorted(found.anomaly_info.items()):
        files = breaches(inventory.split(split), features[name]) if name in features else []
        lines += files or [f"{split}, {name}: {info.description.strip()}"]
    if found.HasField("dataset_anomaly_info"):
        lines.append(f"{split}: {found.dataset_anomaly_info.description}")
    return lines
