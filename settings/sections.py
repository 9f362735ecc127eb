"""Every setting of a run, by section."""

from pydantic import BaseModel

from histoline.settings.dask import DaskSettings
from histoline.settings.data import DataSettings, SplitSettings, Task
from histoline.settings.deployment import BeamSettings, KubeflowSettings, ServingSettings
from histoline.settings.evaluation import DecisionSettings, EvaluationSettings, GateSettings
from histoline.settings.recipe import Recipe
from histoline.settings.tracking import TrackingSettings


class Sections(Recipe):
    task: Task | None = None
    """For BreakHis: benign against malignant, or the 8 subtypes."""
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    decision: DecisionSettings = DecisionSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    gate: GateSettings = GateSettings()
    serving: ServingSettings = ServingSettings()
    tracking: TrackingSettings = TrackingSettings()
    beam: BeamSettings = BeamSettings()
    dask: DaskSettings = DaskSettings()
    kubeflow: KubeflowSettings = KubeflowSettings()


def is_section(name: str) -> bool:
    field = Sections.model_fields.get(name)
    return field is not None and isinstance(field.default, BaseModel)


def keys_in(*names: str) -> list[str]:
    """The dotted keys of these sections. A setting that is in none is its own key."""
    keys = []
    for name in names:
        usual = Sections.model_fields[name].default
        keys += [f"{name}.{key}" for key, _ in usual] if is_section(name) else [name]
    return keys
