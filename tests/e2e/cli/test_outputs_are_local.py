"""A bucket's URL, given as an output, must not become a local folder."""

import pytest

from forking import forked


@pytest.mark.parametrize("command", ["demo", "data inspect tiles"])
def test_a_url_is_refused_as_an_output(command, tmp_path):
    done = forked(*command.split(), "--out", "gs://bucket/workspace", cwd=tmp_path)
    assert (done.returncode, "must be a local path" in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []
