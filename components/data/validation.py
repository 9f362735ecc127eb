"""DeclaredSchema, and DataGate, which stops a run where the data is anomalous or a split leaks."""

from pathlib import Path

from google.protobuf import text_format
from tfx.v1.types.standard_artifacts import ExampleAnomalies, Schema

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.components.artifacts import DataClearance, InventoryArtifact, load
from histoline.components.step import InputArtifact, OutputArtifact, step
from histoline.datasets.inventory import SPLITS, Inventory
from histoline.datasets.leaks import require_no_leaks
from histoline.datasets.schema import declare_schema, describe_anomalies


@step()
def DeclaredSchema(
    inventory: InputArtifact[InventoryArtifact], schema: OutputArtifact[Schema]
) -> None:
    declared = declare_schema(load(Inventory, inventory))
    Path(schema.uri, "schema.pbtxt").write_text(text_format.MessageToString(declared))


@step()
def DataGate(
    inventory: InputArtifact[InventoryArtifact],
    anomalies: InputArtifact[ExampleAnomalies],
    clearance: OutputArtifact[DataClearance],
) -> None:
    table = load(Inventory, inventory)
    found = (describe_anomalies(anomalies.uri, table, split) for split in SPLITS)
    if problems := [line for lines in found for line in lines]:
        raise InputError.listing("The data does not meet the schema:", problems)
    require_no_leaks(table)
    progress.summarise("no anomalies" + (", no leaks" if table.protocol == "group" else ""))
