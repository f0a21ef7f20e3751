"""Algorithm 1 of TBDS: a predictor and the graphs that it reads shape each other in rounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, softmax
from sklearn.utils import gen_batches

from skconn._utils.parallel import progress, thread_map
from skconn.data.blocks import Block, Layout
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan
from skconn.data.subjects import Fold
from skconn.data.targets import Targets
from skconn.numerics.covariance import correlation
from skconn.prediction.fitting import Fit, fit_predictor
from skconn.prediction.predictor import Predictor
from skconn.prediction.settings import Settings
from skconn.prediction.wiring import Wiring, vote

_BATCH_SIZE = 8
# Pretraining only gives the networks a start, and Pearson graphs are dense.
_MAX_PRETRAINING_SCANS, _MAX_PRETRAINING_EPOCHS = 600, 5


@dataclass(frozen=True)
class Shaper:
    """Refines scans' weights through a frozen predictor (Eq. 14-16), by a connectivity transformer's `refine`."""

    refine: Callable[[Sequence[Scan], Graphs, Callable[[Graphs], np.ndarray]], Graphs]
    settings: Settings
    mu: float
    are_numbers: bool
    cross_entropy: bool = True
    contrastive: bool = True
    confidence_weighting: bool = True

    def shape(
        self, scans: Sequence[Scan], graphs: Graphs, predictor: Predictor, targets: np.ndarray | None = None
    ) -> Graphs:
        """Refine toward rows of `targets`, or else toward the predicted classes. A predicted number has no error."""
        if not self.mu or (self.are_numbers and targets is None):
            return graphs

        def shape_batch(batch: slice) -> Graphs:
            start = graphs.select(np.arange(len(graphs))[batch])
            aims = self._pseudo_labels(predictor, start) if targets is None else (targets[batch], np.ones(len(start)))
            return self.refine(scans[batch], start, partial(self._gradient, predictor, *aims))

        batches = list(gen_batches(len(graphs), _BATCH_SIZE))
        options = {"n_jobs": self.settings.n_jobs, "verbose": self.settings.verbose, "description": "Refining"}
        return np.concatenate(thread_map(shape_batch, batches, **options))  # type: ignore[return-value]

    def scores(self, predictor: Predictor, graphs: Graphs) -> np.ndarray:
        return predictor.scores(predictor.complete(graphs), self.settings.device)

    def _pseudo_labels(self, predictor: Predictor, graphs: Graphs) -> tuple[np.ndarray, np.ndarray]:
        """Return the predicted classes, with a trust that falls from 1 for a certain one to 0 for a uniform one."""
        probabilities = softmax(self.scores(predictor, graphs), axis=1)
        doubt = entr(probabilities).sum(axis=1) / np.log(probabilities.shape[1])
        return np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)], 1 - self.confidence_weighting * doubt

    def _gradient(self, predictor: Predictor, targets: np.ndarray, trust: np.ndarray, graphs: Graphs) -> np.ndarray:
        graphs, weights = predictor.complete(graphs), self.mu * trust
        scores = predictor.scores(graphs, self.settings.device)
        if self.are_numbers:  # the gradient of half the squared error, in units of the targets' own spread
            slopes = np.nan_to_num(scores - targets) / predictor.scales**2
        else:
            slopes = self.cross_entropy * (softmax(scores, axis=1) - targets)
        pull = (targets.argmax(axis=1), weights) if self.contrastive and not self.are_numbers else None
        gradients = predictor.gradients(graphs, weights[:, np.newaxis] * slopes, self.settings.device, pull)
        return np.stack([gradients[name] for name in predictor.channels], axis=1)


class Loop(NamedTuple):
    """What the rounds need beside the graphs and targets."""

    scans: Sequence[Scan]
    shaper: Shaper
    n_rounds: int
    reweight: bool
    rewire: bool
    with_labels: bool


class Outcome(NamedTuple):
    """The last round's fit."""

    fit: Fit
    history: list[dict[str, float]]
    refined: bool  # whether it trained on refined graphs, so that new scans must be refined too
    shaped_graphs: Callable[[], Graphs]  # the training scans', each refined as the last round's were or would be


def run_loop(
    graphs: Graphs, targets: Targets, folds: list[Fold], settings: Settings, rng: np.random.RandomState, loop: Loop
) -> Outcome:
    """Fit on the solved graphs, then refine and fit again in each round, unless refinement changes no score."""
    scans, shaper, n_rounds = loop.scans, loop.shaper, loop.n_rounds if loop.shaper.mu else 0
    if loop.rewire and settings.linear_path:
        raise ValueError("rewire=True acts on the network alone. Set linear_path=False, or use reweight.")
    fit_round = partial(fit_predictor, targets=targets, folds=folds, settings=settings, rng=rng, rewire=loop.rewire)
    reweight = loop.reweight and n_rounds > 0

    def shape(fit: Fit) -> Graphs:
        """Refine each scan as a new one would be, by the predictor that was trained without its fold."""
        if loop.with_labels:
            return shaper.shape(scans, graphs, fit.predictor, targets.values)
        return by_fold(fit, lambda test, part: shaper.shape([scans[scan] for scan in test], graphs.select(test), part))

    def by_fold(fit: Fit, make: Callable[[np.ndarray, Predictor], Graphs]) -> Graphs:
        parts: Any = np.concatenate([make(fold.test, fit.without_fold(index)) for index, fold in enumerate(folds)])
        return parts.select(np.argsort(np.concatenate([fold.test for fold in folds])))

    def cross_wired(fit: Fit, shaped: Graphs) -> Graphs:
        return by_fold(fit, lambda test, part: rewired(shaped.select(test), part)) if loop.rewire else shaped

    fit = fit_round(graphs, reweight=reweight, pretrain=partial(_pretrain, scans, graphs, folds, settings, rng))
    history, shaped = _history(fit, 0), graphs
    # Through a linear model, refinement toward its own prediction only sharpens that, and at the default mu barely.
    changes_predictions = not shaper.are_numbers and (fit.predictor.ensembles or shaper.mu > 1)
    if not n_rounds or not (loop.with_labels or changes_predictions):
        return Outcome(fit, history, False, lambda: cross_wired(fit, shape(fit) if n_rounds else graphs))
    for number in progress(range(1, n_rounds + 1), "Rounds", settings.verbose):
        shaped = shape(fit)
        fit = fit_round(shaped, reweight=reweight, previous=fit)
        history += _history(fit, number)
    return Outcome(fit, history, True, lambda: cross_wired(fit, shaped))


def rewired(graphs: Graphs, predictor: Predictor) -> Graphs:
    """Return graphs with the structure that most of a predictor's networks read, where the targets have changed it."""
    wirings = [
        Wiring(*state["wiring"])
        for ensemble in predictor.ensembles
        if ensemble["architecture"].get("rewired")
        for state in ensemble["networks"]
    ]
    return vote(wirings).apply(graphs) if wirings else graphs


def _history(fit: Fit, number: int) -> list[dict[str, float]]:
    return [{"round": number, **row} for row in fit.history]


def _pretrain(
    scans: Sequence[Scan], graphs: Graphs, folds: list[Fold], settings: Settings, rng: Any, targets: Targets
) -> Any:
    """Train each fold's narrow network briefly on graphs with Pearson's correlation in place of their edges."""
    from skconn.prediction.networks import Trainer

    sample = np.concatenate([rng.permutation(fold.test)[: _MAX_PRETRAINING_SCANS // len(folds)] for fold in folds])
    folds = [Fold(*(np.flatnonzero(np.isin(sample, part)) for part in fold)) for fold in folds]
    layout, (first, *others) = Layout.triangle(graphs.shape[-1]), graphs.channels[:-1]
    pearson = np.array([layout.pack(correlation(scans[scan].signals)) for scan in sample], np.float32)
    blocks = {
        first: Block(pearson, layout),
        **dict.fromkeys(others, Block(pearson[:, :0], Layout(layout.shape, sample[:0]))),
    }
    brief = Settings(**{field.name: getattr(settings, field.name) for field in fields(Settings)})
    brief.max_epochs = min(settings.max_epochs, _MAX_PRETRAINING_EPOCHS)
    targets = targets.subset(sample)
    trainer = Trainer(graphs.select(sample).with_blocks(blocks), targets, folds, brief, rng)
    return trainer.narrow(np.zeros(targets.values.shape))
