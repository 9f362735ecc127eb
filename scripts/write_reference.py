"""Writes the manual's generated files: the settings' reference, and the JSON schemas."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from histoline.evaluation.report.metrics import CohortMetrics, Metrics
from histoline.model.export.info import ModelInfo
from histoline.settings.sections import Sections

REFERENCE = Path(__file__).resolve().parents[1] / "docs" / "reference"
INTRODUCTION = """\
# Settings

<!-- Written by scripts/write_reference.py from the docstrings in settings/. Do not edit. -->

Give a setting as `--set KEY=VALUE`, or in a YAML file for `--config`, as
[Run the pipeline](../pipeline.md#change-the-settings) shows. Lists may be written `a,b` or
`[a, b]`. A setting that [can have no effect](../pipeline.md#settings-that-do-nothing) is refused.
"""
# In the order of a run, each with the pages that explain it.
GUIDES = {
    "data": "[Prepare your data](../data.md) and [Folders and manifests](layouts.md)",
    "split": "[Understand the split](../data.md#understand-the-split)",
    "model": "[How the model works](../model.md), [Backbones](backbones.md) and [Heads](heads.md)",
    "training": "[Fine-tune the backbones](../training.md#fine-tune-the-backbones)",
    "augmentation": "[Augment the images](../training.md#augment-the-images)",
    "decision": "[Choose an operating point](../evaluation.md#choose-an-operating-point)",
    "evaluation": "[Break the figures down](../evaluation.md#break-the-figures-down)",
    "gate": "[The gate](../evaluation.md#the-gate)",
    "serving": "[Serve a model](../serving.md)",
    "tracking": "[Track runs in MLflow](../mlflow.md)",
    "beam": "[Beam's options](../pipeline.md#beams-options)",
    "dask": "[Spread the work with Dask](../dask.md)",
    "kubeflow": "[Run on Kubeflow](../kubeflow.md)",
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
KINDS = {"boolean": "`true`, `false`", "array": "a list", "object": "a mapping", "string": "text"}

type Schema = dict[str, Any]


def generated() -> dict[Path, str]:
    return {
        REFERENCE / "settings.md": _settings_page(),
        REFERENCE / "metrics.schema.json": _schema(Metrics),
        REFERENCE / "cohort.schema.json": _schema(CohortMetrics),
        REFERENCE / "histoline.schema.json": _schema(ModelInfo),
    }


def _schema(model: type[BaseModel]) -> str:
    return json.dumps(model.model_json_schema(), indent=2, ensure_ascii=False) + "\n"


def _settings_page() -> str:
    usual = Sections()
    sections = {name: value for name, value in usual if isinstance(value, BaseModel)}
    parts = [INTRODUCTION, _table(usual, "")]
    for name in sorted(sections, key=list(GUIDES).index):
        parts += [f"## {name}\n\nSee {GUIDES[name]}.\n", _table(sections[name], f"{name}.")]
    return "\n".join(parts)


def _table(section: BaseModel, prefix: str) -> str:
    schema, defaults = section.model_json_schema(), section.model_dump(mode="json")
    rows = [
        f"| `{prefix}{key}` | {_default(defaults[key])} "
        f"| {_values(schema['properties'][key], schema.get('$defs', {}))} "
        f"| {type(section).model_fields[key].description} |\n"
        for key, value in section
        if not isinstance(value, BaseModel)
    ]
    return "| Key | Default | Values | Meaning |\n|---|---|---|---|\n" + "".join(rows)


def _default(value: object) -> str:
    if value in (None, [], {}):
        return "unset"
    items = value if isinstance(value, list) else [value]
    return ", ".join(f"`{item if isinstance(item, str) else json.dumps(item)}`" for item in items)


def _values(schema: Schema, definitions: Schema) -> str:
    if "$ref" in schema:
        return _values(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        kinds = (each for each in schema["anyOf"] if each.get("type") != "null")
        return ", or ".join(_values(each, definitions) for each in kinds)
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return ", ".join(f"`{choice}`" for choice in choices)
    if schema["type"] in KINDS:
        return KINDS[schema["type"]]
    bounds = (f"{sign} {schema[name]:,.12g}" for name, sign in BOUNDS.items() if name in schema)
    return f"{schema['type']} {' and '.join(bounds)}".strip()


if __name__ == "__main__":
    for file, text in generated().items():
        file.write_text(text, encoding="utf-8")
