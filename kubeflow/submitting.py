"""Starts a compiled pipeline through KFP's client."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import kfp
import yaml
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from histoline.common.errors import InputError
from histoline.serving.endpoint import is_loopback

# KFP's spec has no place for it, so it travels from `compile` in the pipeline's description.
ACCOUNT_NOTE = "Service account: "


@dataclass(frozen=True)
class Destination:
    host: str | None
    namespace: str | None
    experiment: str

    def client(self) -> kfp.Client:
        token, url = os.environ.get("HISTOLINE_KFP_TOKEN", "").strip(), urlsplit(self.host or "")
        if self.host and url.scheme not in ("http", "https"):
            raise InputError("--host takes a URL, such as http://127.0.0.1:8080")
        if token and not (url.scheme == "https" or is_loopback(url.hostname or "")):
            raise InputError("A token is sent only to a --host that is https, or this machine")
        return kfp.Client(self.host, existing_token=token or None)


def submit(
    destination: Destination, file: Path, parameters: dict[str, Any], cron: str | None
) -> str:
    """Returns the id of the run, or of the recurring run."""
    shared = {"service_account": _service_account(file)}
    schedule, name = cron and _six_fields(cron), time.strftime("histoline %Y-%m-%d %H:%M:%S")
    try:
        client = destination.client()
        experiment = client.create_experiment(
            destination.experiment, namespace=destination.namespace
        )
        arguments = {"pipeline_package_path": str(file), "params": parameters, **shared}
        if not schedule:
            return client.run_pipeline(experiment.experiment_id, name, **arguments).run_id
        # Runs that were missed would all train on the same data.
        return client.create_recurring_run(
            experiment.experiment_id,
            name,
            cron_expression=schedule,
            max_concurrency=1,
            no_catchup=True,
            **arguments,
        ).recurring_run_id
    except ApiException as error:
        raise InputError(
            f"Kubeflow answered {error.status} {error.reason}: {str(error.body)[:500]}"
        ) from error
    except (HTTPError, TimeoutError) as error:
        raise InputError(f"Kubeflow does not answer. Check --host. ({error})") from error


def _service_account(file: Path) -> str | None:
    try:
        info = next(yaml.safe_load_all(file.read_bytes()))["pipelineInfo"]
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except (yaml.YAMLError, StopIteration, KeyError, TypeError) as error:
        raise InputError(f"{file} is not from `histoline kubeflow compile`") from error
    return info.get("description", "").partition(ACCOUNT_NOTE)[2] or None


def _six_fields(cron: str) -> str:
    """KFP's first field is the second, so it would run the usual `0 3 * * *` every hour."""
    fields = cron.split()
    if len(fields) not in (5, 6):
        raise InputError("--cron takes five fields, as in '0 3 * * MON', or six with seconds first")
    return " ".join(["0", *fields][-6:])
