"""Write the tiny saved models of format version 1, and their predictions: python -m tests.sharing.version_1

Once version 1 is released, these files stand for users' files. A change that breaks them needs a new format version.
"""

import json
from pathlib import Path

import numpy as np

from skconn.benchmark import make_model
from skconn.io import save_model

FOLDER = Path(__file__).parent / "saved"
NAMES = ["tangent", "tbds", "affinity"]
_SMALL = {"max_epochs": 2, "max_iter": 30, "n_rounds": 1}


def tiny_cohort(n_scans=13):
    """Scans from numpy's frozen legacy stream, in which region 0 drives region 1 in patients."""
    scans = np.random.RandomState(0).normal(size=(n_scans, 59, 5))
    scans[1::2, :, 1] += scans[1::2, :, 0]
    return list(scans), np.resize(["control", "patient"], n_scans)


def quick_model(name):
    """A named model that trains for moments."""
    model = make_model(name, random_state=0)
    last_names = {key: key.rpartition("__")[2] for key in model.get_params() if "logistic" not in key}
    return model.set_params(**{key: _SMALL[last] for key, last in last_names.items() if last in _SMALL})


if __name__ == "__main__":
    scans, labels = tiny_cohort()
    models = {name: quick_model(name).fit(scans, labels) for name in NAMES}
    for name, model in models.items():
        save_model(model, FOLDER / f"{name}.skops", overwrite=True)
    predictions = {name: model.predict_proba(scans)[:, 1].round(6).tolist() for name, model in models.items()}
    (FOLDER / "predictions.json").write_text(json.dumps(predictions) + "\n")
