"""What the loop needs of the classifier's networks beyond fitting them: a start, and class prototypes."""

from copy import copy

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from skconn.data.subjects import Fold
from skconn.data.targets import Targets
from skconn.nn.runtime import to_tensor
from skconn.nn.stack import GraphStack
from skconn.prediction.signed_gcn import Round, SignedGCNClassifier
from skconn.prediction.solved import SolvedScans

# Pretraining only gives the networks a start, and Pearson graphs are dense.
_MAX_PRETRAINING_SCANS = 600
_MAX_PRETRAINING_EPOCHS = 5


def pretrain(
    classifier: SignedGCNClassifier, solved: SolvedScans, labels: Targets, folds: list[Fold], rng: np.random.RandomState
) -> Round:
    """Train each fold's network on Pearson graphs."""
    if not classifier.network:
        return Round([])
    share = _MAX_PRETRAINING_SCANS // len(folds)
    sample = np.concatenate([rng.permutation(fold.test)[:share] for fold in folds])
    sample_folds = [Fold(*(np.flatnonzero(np.isin(sample, part)) for part in fold)) for fold in folds]
    labels = labels.subset(sample)
    no_offsets = np.zeros_like(labels.values)
    graphs = solved.pearson_graphs(sample)
    brief = copy(classifier).set_params(max_epochs=min(classifier.max_epochs, _MAX_PRETRAINING_EPOCHS))
    return Round(brief._train_networks(graphs, labels, sample_folds, rng, [], no_offsets).networks)


def class_prototypes(state: Round, graphs: GraphStack, labels: Targets, folds: list[Fold]) -> np.ndarray:
    """Return each network's mean embedding of each class, over the scans that it trained on."""
    prototypes: list[Tensor] = []
    for network, fold in zip(state.networks, folds, strict=False):
        embeddings = torch.cat(
            [network.embed(*graphs[fold.train[batch]]) for batch in gen_batches(len(fold.train), 32)]
        )
        members = to_tensor(labels.values[fold.train].T, embeddings.device)
        prototypes.append(members @ embeddings / members.sum(dim=1, keepdim=True).clamp(min=1))
    return np.array([prototype.cpu().numpy() for prototype in prototypes])
