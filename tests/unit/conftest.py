import sys

import pytest


@pytest.fixture(autouse=True)
def without_tensorflow(monkeypatch):
    """This tier stays quick: here, importing TensorFlow fails."""
    monkeypatch.setitem(sys.modules, "tensorflow", None)
