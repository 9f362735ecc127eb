"""Wraps a SavedModel as an MLflow model, of the flavours `tensorflow` and `python_function`."""

import platform
import shutil
from importlib.metadata import version
from pathlib import Path

import yaml
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

from histoline.model.export.info import ModelInfo

SAVED_MODEL, ENVIRONMENT, REQUIREMENTS = "saved_model", "python_env.yaml", "requirements.txt"


def write_model(saved_model: Path, folder: Path, run_id: str, logged_id: str) -> None:
    """Not by mlflow.tensorflow.save_model, which would load it, and export it anew."""
    shutil.copytree(saved_model, folder / SAVED_MODEL)
    model = Model(
        run_id=run_id,
        model_id=logged_id,
        signature=ModelSignature(Schema([ColSpec("binary", "image_bytes")])),
        metadata={"classes": ModelInfo.read(saved_model).classes},
    )
    model.add_flavor(
        "tensorflow",
        model_type="tf1-estimator",  # MLflow's name for a SavedModel that is called by signature.
        saved_model_dir=SAVED_MODEL,
        meta_graph_tags=["serve"],
        signature_def_key="serving_default",
    )
    python = platform.python_version()
    model.add_flavor(
        "python_function",
        loader_module="mlflow.tensorflow",
        python_version=python,
        env={"virtualenv": ENVIRONMENT},
    )
    model.save(folder / "MLmodel")
    needs = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": [f"-r {REQUIREMENTS}"],
    }
    (folder / ENVIRONMENT).write_text(yaml.safe_dump(needs))
    pins = f"mlflow=={model.mlflow_version}\ntensorflow=={version('tensorflow')}\n"
    (folder / REQUIREMENTS).write_text(pins)
