"""Our models with one part removed or replaced."""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skconn import SignedGCNClassifier, SVARDagConnectivity, TaskAwareDagPipeline


def empty_edges(graphs):
    emptied = graphs.copy()
    emptied[:, :-1] = 0
    return emptied


def empty_nodes(graphs):
    emptied = graphs.copy()
    emptied[:, -1] = 0
    return emptied


def shuffle_edges(graphs):
    """Move each scan's edges to other regions, by a permutation of its own."""
    shuffled, rng = graphs.copy(), np.random.default_rng(len(graphs))
    for graph in shuffled:
        order = rng.permutation(graph.shape[-1])
        graph[:-1] = graph[:-1, order][:, :, order]
    return shuffled


def svar(change=None, device="cpu", **params):
    classifier = SignedGCNClassifier(device=device, random_state=0, **params)
    return make_pipeline(SVARDagConnectivity(), FunctionTransformer(change), classifier)


def tbds(device="cpu", **params):
    return TaskAwareDagPipeline(device=device, random_state=0).set_params(**params)


def ablations(device):
    """The reference comes first."""
    return {
        "tbds": tbds(device),
        "without cross-entropy": tbds(device, cross_entropy=False),
        "without contrastive loss": tbds(device, contrastive=False),
        "without confidence weights": tbds(device, confidence_weighting=False),
        "without the loop": tbds(device, n_rounds=0),
        "without negative edges": tbds(device, classifier__negative_edges=False),
        "the paper's shaping, mu=1000": tbds(device, shaping="labels", mu=1000),
        "svar": svar(device=device),
        "svar, network alone": svar(device=device, linear_path=False),
        "svar, linear path alone": svar(device=device, network=False),
        "svar, empty graph": svar(empty_edges, device),
        "svar, shuffled graph": svar(shuffle_edges, device),
        "svar, no node features": svar(empty_nodes, device),
    }
