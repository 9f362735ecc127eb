"""Keeps MLflow's registry in step with a folder of versions, which alone says what is served."""

from collections.abc import Iterator

from mlflow import MlflowClient, MlflowException
from mlflow.entities import LoggedModel
from mlflow.entities.model_registry import ModelVersion, RegisteredModel

from histoline.serving.layout import WITHDRAWN
from histoline.serving.places import Place, place_of
from histoline.serving.tracking.entry import MODEL_TAG, VERSION_TAG, Entry, Job
from histoline.serving.versions import list_versions, served_version

SERVED = "served"  # The alias, and a state.
STATE_TAG, FOLDER_TAG = "histoline.state", "histoline.serving_dir"


def register(client: MlflowClient, entry: Entry, model: LoggedModel) -> ModelVersion:
    """Once for each of Histoline's versions."""
    if _registered(client, entry.name) is None:
        client.create_registered_model(entry.name)
    identity = {VERSION_TAG: entry.version, MODEL_TAG: entry.model_id}
    for known in _versions(client, entry.name):
        if identity.items() <= known.tags.items():
            return known
    return client.create_model_version(
        entry.name,
        f"models:/{model.model_id}",
        model.source_run_id,
        identity | {FOLDER_TAG: entry.serving_dir},
        model_id=model.model_id,
    )


def mark_states(client: MlflowClient, job: Job) -> str | None:
    """Moves the alias, or drops it where the served version is not registered. Says if it can't."""
    if (model := _registered(client, job.name)) is None:
        return None
    versions = {str(each.version): each for each in _versions(client, job.name)}
    # Read only now: a push or a rollback may have come during the upload.
    found = _states_in(place_of(job.serving_dir))
    states = {n: state for n, each in versions.items() if (state := _state(each, job, found))}
    for number, state in states.items():
        if versions[number].tags.get(STATE_TAG) != state:
            client.set_model_version_tag(job.name, number, STATE_TAG, state)
    served = next((number for number, state in states.items() if state == SERVED), None)
    aliased = str(model.aliases[SERVED]) if SERVED in model.aliases else None
    if aliased and aliased not in states:
        return served and (
            f"MLflow's {job.name}@{SERVED} stays at its version {aliased}, which is not from "
            f"{job.serving_dir}. Delete that alias, or give this model its own serving.name."
        )
    if served and served != aliased:
        client.set_registered_model_alias(job.name, SERVED, served)
    elif aliased and not served:
        client.delete_registered_model_alias(job.name, SERVED)
    return None


def _states_in(base: Place) -> dict[str, str]:
    """Of each version in the folder, by its number."""
    pushed = list_versions(base)
    states = {each.name: "withdrawn" for each in list_versions(base / WITHDRAWN)}
    states |= {each.name: "superseded" for each in pushed}
    if served := served_version(base):
        states |= {each.name: "damaged" for each in pushed if int(each.name) > int(served.name)}
        states[served.name] = SERVED
    return states


def _state(version: ModelVersion, job: Job, found: dict[str, str]) -> str | None:
    """None for another folder's. The number is asked first, since a folder may have many paths."""
    if state := found.get(version.tags.get(VERSION_TAG, "")):
        return state
    return "removed" if version.tags.get(FOLDER_TAG) == job.serving_dir else None


def _registered(client: MlflowClient, name: str) -> RegisteredModel | None:
    try:
        return client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    return None


def _versions(client: MlflowClient, name: str) -> Iterator[ModelVersion]:
    token = None
    while True:
        yield from (page := client.search_model_versions(f"name = '{name}'", page_token=token))
        if not (token := page.token):
            return
