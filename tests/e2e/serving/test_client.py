"""The client, over real gRPC, against a front for the tiny models that fails on cue."""

import contextlib
import datetime
import ipaddress
import struct
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from tensorflow_serving.apis import prediction_service_pb2_grpc as service
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from histoline.cli.model_source import ModelSource
from histoline.imaging.decode import Picture
from histoline.model.export.tensors import to_arrays, to_tensor
from histoline.serving.client import Client, InputError, LocalModel, ServingError, Tls
from histoline.serving.session import ModelSession
from support import encode, noise

IMAGE = encode(noise())
Code = grpc.StatusCode


@pytest.fixture(scope="module")
def sessions(two_versions):
    return {version: ModelSession(two_versions / str(version)) for version in (1, 2)}


class Front(service.PredictionServiceServicer):
    def __init__(self, sessions):
        self.sessions, self.version, self.before, self.log = sessions, 1, lambda context: None, []

    def Predict(self, request, context):
        self.log.append(inputs := to_arrays(request.inputs))
        self.before(context)
        version = self.version
        try:
            outputs = self.sessions[version].call(request.model_spec.signature_name, inputs)
        except Exception as error:
            context.abort(Code.INVALID_ARGUMENT, str(error)[:200])
        tensors = {name: to_tensor(values) for name, values in outputs.items()}
        return PredictResponse(model_spec={"version": {"value": version}}, outputs=tensors)

    @contextlib.contextmanager
    def listening(self, credentials=None, options=()):
        server = grpc.server(ThreadPoolExecutor(16), options=options)
        service.add_PredictionServiceServicer_to_server(self, server)
        anywhere = "127.0.0.1:0"
        port = (
            server.add_secure_port(anywhere, credentials)
            if credentials
            else server.add_insecure_port(anywhere)
        )
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(0)


@pytest.fixture
def front(sessions):
    return Front(sessions)


def test_damage_that_only_the_server_meets_is_put_in_plain_words(front):
    whole, junk = encode(noise(), "PNG"), b"IDATjunk"
    chunk = struct.pack(">I8sI", 4, junk, zlib.crc32(junk))
    damaged, errors = whole[:33] + chunk + whole[-12:], []
    with front.listening() as address, Client(address) as client:
        answers = list(client.iter_predict([whole, damaged, whole], on_error=errors.append))
    assert (len(front.log[0]["image_bytes"]), len(answers)) == (3, 2)
    assert [str(each)[:20] for each in errors] == ["damaged or cut short"]


@pytest.mark.parametrize(("code", "calls"), [(Code.UNAVAILABLE, 3), (Code.PERMISSION_DENIED, 1)])
def test_only_a_passing_fault_is_retried(front, code, calls):
    front.before = lambda context: len(front.log) < 3 and context.abort(code, "queue is full")
    with front.listening() as address, Client(address) as client, contextlib.suppress(ServingError):
        assert client.predict([IMAGE])[0].label == "malignant"
    assert len(front.log) == calls


def test_retries_end_and_so_does_waiting(front):
    front.before = lambda context: context.abort(Code.UNAVAILABLE, "queue is full")
    with front.listening() as address:
        with pytest.raises(ServingError, match="queue is full"):
            Client(address, retries=1).predict([IMAGE])
        assert len(front.log) == 2
        front.before = lambda context: time.sleep(1)
        with pytest.raises(ServingError, match="DEADLINE_EXCEEDED"):
            Client(address, timeout=0.2).predict([IMAGE])


def test_concurrency_is_bounded_over_all_threads(front):
    inside, most = set(), []

    def count(_):
        inside.add(threading.get_ident())
        most.append(len(inside))
        time.sleep(0.1)
        inside.remove(threading.get_ident())

    front.before = count
    with (
        front.listening() as address,
        Client(address, concurrency=3) as client,
        ThreadPoolExecutor(8) as threads,
    ):
        list(threads.map(client.predict, [[IMAGE] * 20] * 8))
    assert 1 < max(most) <= 3


@pytest.mark.parametrize("told", [True, False])
def test_batches_fit_the_servers_message_limit(front, told):
    limit = 3 * len(IMAGE) + 1000
    with front.listening(options=[("grpc.max_receive_message_length", limit)]) as address:
        client = Client(address, bytes_per_request=limit if told else 10**9)
        assert len(client.predict([IMAGE] * 12)) == 12
    assert [len(inputs["image_bytes"]) for inputs in front.log] == [3] * 4


def test_one_bad_image_costs_no_other_its_result(front, tmp_path):
    only_the_server_notices = Picture(noise(), original=IMAGE[:60])
    images = [IMAGE, tmp_path / "missing.png", IMAGE, only_the_server_notices, IMAGE]
    with front.listening() as address, pytest.raises(InputError, match=r"missing\.png") as caught:
        Client(address).predict(images)
    assert [isinstance(each, InputError) for each in caught.value.results] == [False, True] * 2 + [
        False
    ]


@pytest.mark.parametrize(("first", "second", "indices"), [(1, 2, (1, 2)), (2, 1, (2, 1))])
def test_a_class_keeps_its_meaning_when_the_version_changes(front, first, second, indices):
    with front.listening() as address, Client(address) as client:
        for front.version, index in zip((first, second), indices, strict=True):
            (answer,) = client.explain([IMAGE], "malignant")
            assert front.log[-1]["class_index"].tolist() == [index]
            assert (answer.prediction.version, list(answer.prediction.probabilities)[index]) == (
                front.version,
                "malignant",
            )
        with pytest.raises(ServingError, match="no class 'other'"):
            client.explain([IMAGE], "other")


def self_signed(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day, pem = datetime.timedelta(days=1), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    (folder / "cert").write_bytes(signed.public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert", folder / "key"


def test_mutual_tls_and_a_token(front, tmp_path, monkeypatch):
    cert, key = self_signed(tmp_path)
    tokens, pair = [], (key.read_bytes(), cert.read_bytes())
    front.before = lambda context: tokens.append(
        dict(context.invocation_metadata())["authorization"]
    )
    settings = {"CA_FILE": cert, "CERT_FILE": cert, "KEY_FILE": key, "TOKEN": "secret\n"}
    for name, value in settings.items():
        monkeypatch.setenv(f"HISTOLINE_{name}", str(value))
    with front.listening(grpc.ssl_server_credentials([pair], pair[1], True)) as address:
        assert ModelSource(f"grpcs://{address}", None, None).open().predict([IMAGE])[0].version == 1
        for untrusting in Tls(), Tls(cert):
            with pytest.raises(ServingError, match="No server answers"):
                Client(address, tls=untrusting, retries=0).predict([IMAGE])
    assert tokens == ["Bearer secret"]
    with pytest.raises(InputError, match="only over TLS"):
        Client("models.invalid:8500", token="secret")


def test_images_of_any_sizes_are_embedded_as_they_are_classified(two_versions):
    model = LocalModel(two_versions)
    images = [encode(noise(n, (48 + n // 2, 40))) for n in range(4)]
    embedded = list(model.iter_embed(images))
    assert embedded == model.predict(images)
    assert len({each.embedding.tobytes() for each in embedded}) == 4
