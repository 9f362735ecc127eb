"""Writes what the conformance suite expects a server to have: two versions, with labels.

Usage: conformance_model.py FOLDER [MEMBER]. Mount FOLDER at /models for TF Serving.
"""

import sys
from pathlib import Path

import numpy as np

from histoline.model.heads.dense import DenseHead
from modelling import ensemble_of, export_plainly

# The second version has another class, and so other indices. Each always gives its last class.
CLASSES = {1: ["benign", "malignant"], 2: ["atypical", "benign", "malignant"]}
CONFIG = """model_config_list { config {
  name: "histoline" base_path: "/models/histoline" model_platform: "tensorflow"
  model_version_policy { all {} }
  version_labels { key: "stable" value: 1 }
} }"""


def write_models(folder, member="lenet5"):
    ensemble = ensemble_of(member, weights="random", stages="last")
    for version, classes in CLASSES.items():
        layer = np.zeros((ensemble.width, len(classes)), "f"), np.arange(len(classes), dtype="f")
        head = DenseHead(np.zeros(ensemble.width, "f"), [layer])
        export_plainly(ensemble, head, folder / "histoline" / str(version), classes)
    (folder / "models.config").write_text(CONFIG)
    return folder


if __name__ == "__main__":
    write_models(Path(sys.argv[1]), *sys.argv[2:])
