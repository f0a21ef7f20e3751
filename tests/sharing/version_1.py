"""The tiny saved models of format version 1, which stand for users' files.

With skconn 0.1.0 installed, ``python tests/sharing/version_1.py`` writes those that are absent, and all their results.
"""

import json
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skconn
from skconn.benchmark import make_model
from skconn.io import load_model, save_model

FOLDER = Path(__file__).parent / "saved"
_SMALL = {"max_epochs": 2, "max_iter": 30, "n_rounds": 1}


def tiny_cohort(n_scans=13):
    """Scans from numpy's frozen legacy stream, in which region 0 drives region 1 in patients."""
    scans = np.random.RandomState(0).normal(size=(n_scans, 59, 5))
    scans[1::2, :, 1] += scans[1::2, :, 0]
    return list(scans), np.resize(["control", "patient"], n_scans)


def as_scans(signals):
    return [
        skconn.Scan(scan, covariates={"site": "AB"[index % 3 > 0], "age": index}) for index, scan in enumerate(signals)
    ]


def new_scans():
    """Whole scans, a short one, a censored one, and one with a dead region."""
    signals = tiny_cohort(5)[0]
    signals[2] = signals[2][:30]
    signals[3][[4, 9, 10, 30]] = np.nan
    signals[4][:, 0] = np.nan
    return as_scans(signals)


def quick_model(name):
    """A named model that trains for moments."""
    model = make_model(name, random_state=0)
    last_names = {key: key.rpartition("__")[2] for key in model.get_params() if "logistic" not in key}
    return model.set_params(**{key: _SMALL[last] for key, last in last_names.items() if last in _SMALL})


def results(model):
    methods = [name for name in ("predict_proba", "transform") if hasattr(model, name)]
    return {name: np.asarray(getattr(model, name)(new_scans()), float).round(6).tolist() for name in methods}


if __name__ == "__main__":
    gcn = skconn.SignedGCNClassifier(max_epochs=2, random_state=0)
    names = ["tangent", "tbds", "affinity", "tbds-paper", "gnn-dag", "kd-transformer", "covariates"]
    models = {name: quick_model(name) for name in names}
    models["confounds"] = make_pipeline(skconn.ConfoundRemover(skconn.SVARDagConnectivity(2)), gcn)
    models["svar-vector"] = make_pipeline(skconn.SVARDagConnectivity(2, output="vector"), LogisticRegression(C=100))
    models["robust-tangent"] = skconn.FunctionalConnectivity("robust tangent", output="vector")
    signals, labels = tiny_cohort()
    for name, model in models.items():
        if not (FOLDER / f"{name}.skops").exists():
            save_model(model.fit(as_scans(signals), labels), FOLDER / f"{name}.skops")
    expected = {name: results(load_model(FOLDER / f"{name}.skops")) for name in models}
    (FOLDER / "predictions.json").write_text(json.dumps(expected) + "\n")
