"""`histoline serve`, over real gRPC on loopback."""

import os
import re
import shutil
import subprocess
import sys

import grpc
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from histoline.serving.client import Client, ServingError
from histoline.serving.versions import publish
from support import ROOT, encode, histoline, noise, read_csv, serving, wait_until

IMAGE = tf.make_tensor_proto([encode(noise())])


@pytest.fixture
def stub(address):
    with grpc.insecure_channel(address) as channel:
        yield PredictionServiceStub(channel)


def request(spec=None, inputs=None, **fields):
    spec = {"name": "histoline"} | (spec or {})
    return PredictRequest(model_spec=spec, inputs=inputs or {"image_bytes": IMAGE}, **fields)


def states(address):
    with grpc.insecure_channel(address) as channel:
        asked = GetModelStatusRequest(model_spec={"name": "histoline"})
        statuses = ModelServiceStub(channel).GetModelStatus(asked).model_version_status
    return {each.version: ModelVersionStatus.State.Name(each.state) for each in statuses}


def test_the_readmes_clients_work(demo, address, tmp_path):
    shutil.copy(next((demo.workspace / "data" / "lesion").iterdir()), tmp_path / "tile.png")
    raw, typed = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "from histoline" not in raw
    for code in raw, typed:
        command = [sys.executable, "-c", code.replace("127.0.0.1:8500", address)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout.startswith("lesion"), done.stderr
    assert Image.open(tmp_path / "overlay.png").size == (288, 224)


def test_an_answer_names_its_version_and_uses_repeated_fields(demo, stub):
    response = stub.Predict(request(output_filter=["probabilities"]))
    assert response.model_spec.version.value == int(demo.versions[0].name)
    assert list(response.outputs) == ["probabilities"]
    assert sum(response.outputs["probabilities"].float_val) == pytest.approx(1)


def test_metadata_and_status(demo, stub, address):
    asked = metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "histoline"}, metadata_field=["signature_def"]
    )
    signatures = metadata_pb2.SignatureDefMap()
    stub.GetModelMetadata(asked).metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["gradcam"].inputs) == {"image_bytes", "class_index"}
    assert states(address) == {int(demo.versions[0].name): "AVAILABLE"}


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ({"spec": {"name": "other"}}, "NOT_FOUND", "other"),
        ({"spec": {"version": {"value": 1}}}, "NOT_FOUND", "Version 1"),
        ({"spec": {"signature_name": "nope"}}, "FAILED_PRECONDITION", "nope"),
        ({"spec": {"version_label": "stable"}}, "INVALID_ARGUMENT", "stable"),
        ({"spec": {"signature_name": "gradcam"}}, "INVALID_ARGUMENT", "class_index"),
        ({"inputs": {"image_bytes": tf.make_tensor_proto([1.0])}}, "INVALID_ARGUMENT", "string"),
        ({"inputs": {"image_bytes": tf.make_tensor_proto(b"x")}}, "INVALID_ARGUMENT", "[N]"),
        (
            {"inputs": {"image_bytes": tf.make_tensor_proto([b"x"])}},
            "INVALID_ARGUMENT",
            "not a PNG",
        ),
        ({"output_filter": ["nope"]}, "INVALID_ARGUMENT", "nope"),
        ({"output_filter": ["label"] * 2}, "INVALID_ARGUMENT", "twice"),
    ],
)
def test_faults_have_tf_servings_codes(stub, fault, code, words):
    with pytest.raises(grpc.RpcError) as caught:
        stub.Predict(request(**fault))
    assert caught.value.code().name == code
    assert words in caught.value.details()


def test_the_client_sends_an_image_over_grpcs_default_limit(address):
    with Client(address) as client:
        (prediction,) = client.predict([encode(noise(size=(1500, 1200)))])
        assert list(prediction.probabilities) == ["lesion", "normal"]
        with pytest.raises(ServingError, match="class_index"):
            client.explain([encode(noise())], class_index=5)


@pytest.mark.parametrize("source", ["--server", "--model"])
def test_predict_gives_the_evaluated_probabilities(demo, address, tmp_path, source):
    evaluated, data = demo.table("predictions.csv")[::2], demo.workspace / "data"
    where = address if source == "--server" else demo.workspace
    files = [data / row["path"] for row in evaluated]
    done = histoline("predict", *files, source, where, "--csv", tmp_path / "out.csv")
    assert (done.returncode, done.stderr) == (0, "")
    rows = read_csv(tmp_path / "out.csv")
    assert list(rows[0]) == ["path", "predicted", "p_lesion", "p_normal", "uncertainty", "flags"]
    assert [row["predicted"] for row in rows] == [row["predicted"] for row in evaluated]
    got, expected = ([float(row["p_lesion"]) for row in each] for each in (rows, evaluated))
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_predict_keeps_every_good_files_result_and_overlay(address, tmp_path):
    for path in "a/same.png", "b/same.png", "b/same.tif", "=1+1.png":
        (tmp_path / path).parent.mkdir(exist_ok=True)
        noise().save(tmp_path / path)
    (tmp_path / "a" / "broken.png").write_bytes(b"junk")
    options = ["--server", address, "--csv", "out.csv", "--explain", "maps"]
    options += ["--method", "guided", "--palette", "viridis", "--class", "Lesion"]
    done = histoline("predict", ".", *options, cwd=tmp_path)
    assert done.returncode == 2
    assert "a/broken.png: not a readable" in done.stderr
    paths = [row["path"] for row in read_csv(tmp_path / "out.csv")]
    assert paths == ["'=1+1.png", "a/same.png", "b/same.png", "b/same.tif"]
    assert all("unfamiliar" in row["flags"].split() for row in read_csv(tmp_path / "out.csv"))
    assert "[unfamiliar" in done.stdout
    overlays = list((tmp_path / "maps").rglob("*.png"))
    assert [Image.open(file).size for file in overlays] == [(48, 40)] * 4


def test_a_port_in_use_is_refused(demo, address):
    done = histoline("serve", demo.workspace, "--port", address.split(":")[1])
    assert done.returncode == 2
    assert "Address already in use" in done.stderr


def test_a_new_version_takes_over_and_a_broken_one_does_not(demo, tmp_path):
    base, image = tmp_path / "histoline", encode(noise())
    first = int(publish(demo.versions[0], base).name)
    with serving(base) as address, Client(address) as client:
        second = int(publish(demo.versions[0], base).name)
        wait_until(lambda: client.predict([image])[0].version == second)
        (base / str(second + 1)).mkdir()
        (base / str(second + 1) / "saved_model.pb").write_bytes(b"cut short")
        expected = {first: "END", second: "AVAILABLE", second + 1: "END"}
        wait_until(lambda: states(address) == expected)
        assert client.predict([image])[0].version == second


# Takes TF Serving's flags, and answers on the socket with the local server.
STAND_IN = """#!{python}
import pathlib, signal, sys
from histoline.serving.local_server import local_server
from histoline.serving import local_server as module
flags = dict(word[2:].split("=", 1) for word in sys.argv[1:])
pathlib.Path(sys.argv[0] + ".flags").write_text(" ".join(sys.argv[1:]))
module.address_of = lambda host, port: "unix:" + flags["grpc_socket_path"]
with local_server(pathlib.Path(flags["model_base_path"]), flags["model_name"], "", 0):
    signal.pause()
"""


def test_tf_serving_is_used_where_it_is_on_the_path_and_opens_no_port_of_its_own(demo, tmp_path):
    binary = tmp_path / "tensorflow_model_server"
    binary.write_text(STAND_IN.format(python=sys.executable))
    binary.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with serving(demo.workspace, env=environment) as address, Client(address) as client:
        assert address.startswith("127.0.0.1:")
        assert client.predict([encode(noise())])[0].version == int(demo.versions[0].name)
    flags = binary.with_suffix(".flags").read_text().split()
    assert {"--port=0", "--rest_api_port=0", "--model_name=histoline"} < set(flags)


def test_a_photo_rotated_by_exif_gets_the_upright_images_answer_and_overlay(demo, address):
    upright = Image.open(next((demo.workspace / "data" / "lesion").iterdir()))
    exif = Image.Exif()
    exif[0x0112] = 6
    with Client(address) as client:
        (clean,) = client.explain([encode(upright)])
        (turned,) = client.explain([encode(upright.rotate(90, expand=True), exif=exif)])
    assert turned.prediction == clean.prediction
    np.testing.assert_array_equal(turned.overlay(), clean.overlay())
