from dataclasses import replace

import pytest

from histoline.serving.server.local import local_server
from histoline.serving.server.setup import Setup, read_model_config
from review_page import Desk, Line, watched


@pytest.fixture(scope="module")
def model_server(two_versions):
    versions = read_model_config(two_versions.parent / "models.config", "histoline")
    setup = replace(Setup(two_versions, "histoline", "127.0.0.1", 0, None), versions=versions)
    with local_server(setup) as endpoint:
        yield endpoint.grpc_address


@pytest.fixture
def desk(model_server, tmp_path):
    desk = Desk(Line(model_server), tmp_path)
    yield desk
    desk.line.stop()
    desk.stop()


@pytest.fixture
def tabs(browser, desk):
    with watched(browser) as tabs:
        yield tabs
