"""Answers from the versions that this process has loaded."""

from grpc import StatusCode as Code
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from histoline.model.export.tensors import Arrays, to_arrays
from histoline.model.private_runtime import TensorShape, as_dtype, errors
from histoline.model.private_tensorflow import SignatureDef
from histoline.serving.server.service import Refusal, Service, signature_in, size_of
from histoline.serving.server.version_manager import VersionManager
from histoline.serving.session import ModelSession, cause_of

MOST_VALUES_PER_INPUT = 100_000
LARGEST_REQUEST = 2**31


class LocalService(Service):
    def __init__(self, name: str, versions: VersionManager) -> None:
        super().__init__(name)
        self._versions = versions

    def _answer(self, request: PredictRequest) -> tuple[ModelSpec, Arrays]:
        spec, session = self._resolve(request.model_spec)
        spec.signature_name = request.model_spec.signature_name or "serving_default"
        _check(request, signature_in(session.signatures, spec))
        try:
            inputs = to_arrays(request.inputs)
            return spec, session.call(spec.signature_name, inputs, request.output_filter)
        except errors.InvalidArgumentError as error:
            raise Refusal(cause_of(error)) from error
        except errors.ResourceExhaustedError as error:
            raise Refusal(cause_of(error), Code.RESOURCE_EXHAUSTED) from error
        except ValueError as error:  # Values that do not fit their stated shape.
            raise Refusal(str(error)) from error

    def signature(self, spec: ModelSpec) -> SignatureDef:
        return signature_in(self._resolve(spec)[1].signatures, spec)

    def metadata(self, asked: ModelSpec) -> GetModelMetadataResponse:
        spec, session = self._resolve(asked)
        response = GetModelMetadataResponse(model_spec=spec)
        response.metadata["signature_def"].Pack(SignatureDefMap(signature_def=session.signatures))
        return response

    def status(self, spec: ModelSpec) -> GetModelStatusResponse:
        """It lists ended versions too, and ignores a label."""
        self._check_name(spec)
        statuses = [
            status
            for number, status in sorted(self._versions.statuses.items(), reverse=True)
            if not spec.HasField("version") or spec.version.value == number
        ]
        if not statuses:
            raise Refusal(f"Could not find version {spec.version.value}", Code.NOT_FOUND)
        return GetModelStatusResponse(model_version_status=statuses)

    def _resolve(self, spec: ModelSpec) -> tuple[ModelSpec, ModelSession]:
        self._check_name(spec)
        loaded, labels = self._versions.loaded, self._versions.config.version_labels
        number = spec.version.value if spec.HasField("version") else max(loaded)
        if spec.HasField("version_label"):
            if spec.version_label not in labels:
                raise Refusal(f"Unrecognized servable version label: {spec.version_label}")
            number = labels[spec.version_label]
        if number not in loaded:
            raise Refusal(f"Version {number} is not loaded", Code.NOT_FOUND)
        return ModelSpec(name=self.name, version={"value": number}), loaded[number]


def _check(request: PredictRequest, signature: SignatureDef) -> None:
    if set(request.inputs) != set(signature.inputs):
        raise Refusal(
            f"Expected the inputs {sorted(signature.inputs)}, got {sorted(request.inputs)}"
        )
    for name, tensor in request.inputs.items():
        wanted, sizes = signature.inputs[name].dtype, [d.size for d in tensor.tensor_shape.dim]
        if tensor.dtype != wanted:
            raise Refusal(f"{name} must be of type {as_dtype(wanted).name}")
        # A short tensor is padded to its stated shape, which could otherwise be any size.
        shape = TensorShape(signature.inputs[name].tensor_shape)
        fits = min(sizes, default=-1) >= 0 and shape.is_compatible_with(sizes)
        if not fits or sizes[0] > MOST_VALUES_PER_INPUT:
            written = "[N]" if len(shape) == 1 else "[N,H,W,3]"
            raise Refusal(
                f"{name} must have the shape {written}, with N at most {MOST_VALUES_PER_INPUT:,}"
            )
    if size_of(request) > LARGEST_REQUEST:
        raise Refusal("The inputs, padded to their shapes, are over 2 GiB")
    wanted_outputs = list(request.output_filter)
    if unknown := set(wanted_outputs) - set(signature.outputs):
        raise Refusal(f"Unknown outputs in output_filter: {sorted(unknown)}")
    if len(set(wanted_outputs)) < len(wanted_outputs):
        raise Refusal("output_filter names an output twice")
