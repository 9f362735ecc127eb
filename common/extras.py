"""The optional parts of the install."""

from importlib.util import find_spec

from histoline.common.errors import InputError

# A module that each extra brings.
MODULES = {
    "pipeline": "tfx",
    "buckets": "s3fs",
    "dask": "distributed",
    "mlflow": "mlflow",
    "onnx": "tf2onnx",
}


def require_extra(extra: str) -> None:
    if find_spec(MODULES[extra]) is None:
        raise InputError(
            f"This needs histoline[{extra}], which is not installed. "
            f"In a checkout: pip install -c requirements.lock '.[{extra}]'"
        )
