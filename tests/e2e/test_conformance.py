"""TF Serving's contract: of the local server, the relay, its binary on PATH, or --grpc and --rest.

A given server must serve what conformance_model.py writes.
"""

import base64
import contextlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import requests
import tensorflow as tf
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from conformance_model import CLASSES
from histoline.model.export.tensors import predict_request, to_arrays
from histoline.serving.server.tf_serving import BINARY
from modelling import inputs_by_signature
from support import encode, noise, running, serving_both, slow_but

PNG = encode(noise())
IMAGE, B64 = tf.make_tensor_proto([PNG]), {"b64": base64.b64encode(PNG).decode()}


def pytest_generate_tests(metafunc):
    own = slow_but(
        ["local", "binary"], ["local", "relay"] + ["binary"] * bool(shutil.which(BINARY))
    )
    metafunc.parametrize(
        "server", ["given"] if metafunc.config.option.grpc else own, indirect=True, scope="module"
    )


@pytest.fixture(scope="module")
def server(request, two_versions, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        if request.param == "given":
            address, rest = request.config.option.grpc, request.config.option.rest
        else:
            words = ["--model-config", two_versions.parent / "models.config"]
            path = os.environ["PATH"] if request.param == "binary" else ""
            started = serving_both(two_versions, *words, env=os.environ | {"PATH": path})
            _, address, rest = stack.enter_context(started)
        if request.param == "relay":
            words = "relay", address, "--log-requests", tmp_path_factory.mktemp("logs")
            _, address, rest = stack.enter_context(running(["gRPC at", "REST:"], *words))
        channel = stack.enter_context(grpc.insecure_channel(address))
        yield SimpleNamespace(channel=channel, stub=PredictionServiceStub(channel), rest=rest)


@pytest.fixture
def rest(server):
    if ":" not in (server.rest or ""):
        pytest.skip("this server has no REST port")

    def call(path, body=None, **options):
        url = f"http://{server.rest}{path if path.startswith(('/v1', '/mon')) else MODEL + path}"
        method = "GET" if body is None and not options else "POST"
        return requests.request(method, url, json=body, timeout=60, **options)

    return call


MODEL = "/v1/models/histoline"


def request(spec=None, inputs=None, **fields):
    spec = {"name": "histoline"} | (spec or {})
    return PredictRequest(model_spec=spec, inputs=inputs or {"image_bytes": IMAGE}, **fields)


@pytest.mark.parametrize(
    ("spec", "path", "version"),
    [
        ({}, "", 2),
        ({"version": {"value": 1}}, "/versions/1", 1),
        ({"version_label": "stable"}, "/labels/stable", 1),
    ],
)
class TestSelection:
    def test_over_grpc(self, server, spec, path, version):
        response = server.stub.Predict(request(spec))
        assert (response.model_spec.version.value, response.model_spec.signature_name) == (
            version,
            "serving_default",
        )
        assert [name.decode() for name in response.outputs["class_names"].string_val] == CLASSES[
            version
        ]

    def test_over_rest(self, rest, spec, path, version):
        (row,) = rest(f"{path}:predict", {"instances": [B64]}).json()["predictions"]
        assert (row["class_names"], row["label"]) == (CLASSES[version], "malignant")


@pytest.mark.parametrize("signature", inputs_by_signature(PNG))
def test_every_signature_answers_for_each_row(server, signature):
    inputs = {name: np.repeat(v, 3, 0) for name, v in inputs_by_signature(PNG)[signature].items()}
    outputs = to_arrays(
        server.stub.Predict(predict_request("histoline", signature, inputs)).outputs
    )
    assert {len(values) for values in outputs.values()} == {3}


def test_pixels_give_one_embedding_over_grpc_and_rest(server, rest):
    inputs = inputs_by_signature(PNG)["pixels"]
    outputs = to_arrays(server.stub.Predict(predict_request("histoline", "pixels", inputs)).outputs)
    body = {"signature_name": "pixels", "instances": inputs["pixels"].tolist()}
    (row,) = rest(":predict", body).json()["predictions"]
    np.testing.assert_allclose(row["embedding"], outputs["embedding"][0], rtol=1e-4, atol=1e-4)


def test_the_output_filter_and_repeated_fields(server):
    response = server.stub.Predict(request(output_filter=["probabilities"]))
    assert list(response.outputs) == ["probabilities"]
    assert sum(response.outputs["probabilities"].float_val) == pytest.approx(1)


@pytest.mark.parametrize(
    "values", [{"int64_val": [0, 1]}, {"tensor_content": np.int64([0, 1]).tobytes()}]
)
def test_both_tensor_encodings(server, values):
    indices = {"dtype": "DT_INT64", "tensor_shape": {"dim": [{"size": 2}]}, **values}
    inputs = {"image_bytes": tf.make_tensor_proto([PNG] * 2), "class_index": indices}
    response = server.stub.Predict(request({"signature_name": "gradcam"}, inputs))
    assert response.outputs["heatmap_class"].int64_val == [0, 1]


def test_metadata_status_and_health(server):
    asked = metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "histoline"}, metadata_field=["signature_def"]
    )
    signatures = metadata_pb2.SignatureDefMap()
    server.stub.GetModelMetadata(asked).metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["gradcam"].inputs) == {"image_bytes", "class_index"}
    asked = GetModelStatusRequest(model_spec={"name": "histoline", "version_label": "stable"})
    statuses = ModelServiceStub(server.channel).GetModelStatus(asked).model_version_status
    assert {each.version: each.state for each in statuses} == dict.fromkeys(
        [1, 2], ModelVersionStatus.AVAILABLE
    )
    health = health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ({"spec": {"name": "other"}}, "NOT_FOUND"),
        ({"spec": {"version": {"value": 3}}}, "NOT_FOUND"),
        ({"spec": {"signature_name": "nope"}}, "FAILED_PRECONDITION"),
        ({"spec": {"version_label": "nope"}}, "INVALID_ARGUMENT"),
        ({"spec": {"signature_name": "gradcam"}}, "INVALID_ARGUMENT"),
        ({"inputs": {"image_bytes": IMAGE, "extra": IMAGE}}, "INVALID_ARGUMENT"),
        ({"inputs": {"image_bytes": tf.make_tensor_proto([1.0])}}, "INVALID_ARGUMENT"),
        ({"inputs": {"image_bytes": tf.make_tensor_proto(b"x")}}, "INVALID_ARGUMENT"),
        ({"inputs": {"image_bytes": tf.make_tensor_proto([b"x"])}}, "INVALID_ARGUMENT"),
        ({"output_filter": ["nope"]}, "INVALID_ARGUMENT"),
        ({"output_filter": ["label"] * 2}, "INVALID_ARGUMENT"),
    ],
)
def test_grpc_status_codes(server, fault, code):
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.Predict(request(**fault))
    assert caught.value.code().name == code


def test_a_bad_image_fails_only_its_own_request(server):
    images = [PNG[:60] if number % 3 == 0 else PNG for number in range(24)]

    def code_of(image):
        asked = request(inputs={"image_bytes": tf.make_tensor_proto([image])})
        return server.stub.Predict.future(asked).code().name

    with ThreadPoolExecutor(12) as threads:
        codes = list(threads.map(code_of, images))
    assert codes == ["OK" if image == PNG else "INVALID_ARGUMENT" for image in images]


def test_rest_by_rows_and_by_columns(rest):
    rows = [{"image_bytes": B64, "class_index": index} for index in (0, -1)]
    columns = {"image_bytes": [B64] * 2, "class_index": [0, -1]}
    by_rows = rest(":predict", {"signature_name": "gradcam", "instances": rows}).json()[
        "predictions"
    ]
    by_columns = rest(":predict", {"signature_name": "gradcam", "inputs": columns}).json()[
        "outputs"
    ]
    assert by_columns["heatmap_class"] == [0, 2]
    assert by_columns == {name: [row[name] for row in by_rows] for name in by_rows[0]}
    assert rest(":predict", {"inputs": [B64]}).json()["outputs"]["label"] == ["malignant"]


def test_a_lone_output_loses_its_name(rest):
    for asked, answered in ("instances", "predictions"), ("inputs", "outputs"):
        (text,) = rest(":predict", {"signature_name": "model_info", asked: [""]}).json()[answered]
        assert '"atypical"' in text


def test_rest_status_metadata_and_metrics(rest):
    ok = {"error_code": "OK", "error_message": ""}
    status = {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": ok}]}
    assert rest("/versions/1").json() == status
    described = rest("/metadata").json()
    assert described["model_spec"] == {"name": "histoline", "signature_name": "", "version": "2"}
    signature = described["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["inputs"]["image_bytes"]["dtype"] == "DT_STRING"
    rest(":predict", {"instances": [B64]})
    metrics = rest("/monitoring/prometheus/metrics").text
    assert ':tensorflow:serving:request_count{model_name="histoline",status="OK"}' in metrics
    assert ":tensorflow:serving:request_latency_bucket{" in metrics


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/models/other", None, 404),
        ("/versions/3", None, 404),
        ("/v1/models/other:predict", {"instances": [B64]}, 404),
        ("/versions/3:predict", {"instances": [B64]}, 404),
        ("/labels/nope:predict", {"instances": [B64]}, 400),
        (":nope", {"instances": [B64]}, 400),
        (":predict", {"signature_name": "nope", "instances": [B64]}, 400),
        (":predict", {"signature_name": "gradcam", "instances": [{"image_bytes": B64}]}, 400),
        (":predict", {"instances": [B64], "inputs": [B64]}, 400),
        (":predict", {"instances": []}, 400),
        (":predict", {"instances": [1.5]}, 400),
        (":predict", {"instances": [{"b64": "!"}]}, 400),
        (":predict", {"instances": ["not an image"]}, 400),
        (":predict", [], 400),
    ],
)
def test_rest_errors(rest, path, body, status):
    response = rest(path, body)
    assert (response.status_code, list(response.json())) == (status, ["error"])
