"""Exports that pass for whole, with no TensorFlow, and a way to push any export."""

import hashlib
import json
import random
from pathlib import Path

from histoline.model.export import info
from histoline.serving.versions import add_version, changing

STORED = Path(__file__).parent / "data/model_1" / info.INFO_FILE


def publish(saved_model, base):
    """A push that no gate has seen."""
    with changing(base) as change:
        return add_version(change, saved_model, base, {})


def made_export(parent, name, size=2000):
    """Its graph is noise."""
    graph = random.Random(name).randbytes(size)
    facts = json.loads(STORED.read_bytes()) | {"model_id": name, "training_id": name}
    files = {
        info.GRAPH_FILE: graph,
        info.CHECKSUM_FILE: hashlib.sha256(graph).hexdigest().encode(),
        info.INFO_FILE: json.dumps(facts).encode(),
        info.INDEX_FILE: name.encode() + bytes.fromhex("57fb808b247547db"),
        info.DATA_FILE: name.encode(),
    }
    for path, content in files.items():
        (parent / name / path).parent.mkdir(parents=True, exist_ok=True)
        (parent / name / path).write_bytes(content)
    return parent / name
