"""The local server warms up the signatures that are in use, and no others."""

import shutil

from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from histoline.serving.server.version_manager import VersionManager


def test_a_new_version_is_ready_for_what_clients_asked_of_the_old(two_versions, tmp_path):
    first, second = sorted(two_versions.glob("[0-9]*"))
    shutil.copytree(first, tmp_path / first.name)
    versions = VersionManager(tmp_path, ModelConfig())
    versions.refresh()
    (old,) = versions.loaded.values()
    assert old.called == {"serving_default"}

    old.warm_up({"gradcam"})
    shutil.copytree(second, tmp_path / second.name)
    versions.refresh()
    assert versions.loaded[int(second.name)].called == {"serving_default", "gradcam"}
