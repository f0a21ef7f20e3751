"""The one function from graphs and targets to a predictor, with its held-out scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from skconn.data.covariates import Encoding, as_names
from skconn.data.graphs import Graphs
from skconn.data.subjects import Fold
from skconn.data.targets import Targets
from skconn.numerics.linear.paths import LinearPath, check_size, fit_ridge
from skconn.numerics.linear.solvers import Features
from skconn.numerics.linear.sparse import fit_focused
from skconn.numerics.signals import patchy_regions
from skconn.prediction.predictor import FRAME_COUNTS, Predictor, covariate_block, with_frame_counts, without_regions
from skconn.prediction.scores import Scores
from skconn.prediction.settings import Settings

if TYPE_CHECKING:
    from skconn.prediction.networks import Trained, Trainer

_COVARIATE_SHARE = 0.3
# Held-out log-likelihood, in nats, that a part must add. Stopping at its best epoch gains a network several by chance.
_MIN_FOCUS_GAIN = 4.0
_MIN_NETWORK_GAIN = 8.0


@dataclass(frozen=True, eq=False)
class Fit:
    """What one training gives."""

    predictor: Predictor
    held_out: np.ndarray  # (n_scans, n_columns), each scan's scores from parts that did not see its subject
    without_fold: Callable[[int], Predictor]
    trained: "dict[str, Trained]"  # the networks of each kind, whether or not they count

    @property
    def history(self) -> list[dict[str, Any]]:
        return [row for kind in self.trained.values() for row in kind.history]


def fit_predictor(
    graphs: Graphs,
    targets: Targets,
    folds: Sequence[Fold],
    settings: Settings,
    rng: np.random.RandomState,
    *,
    reweight: bool | None = None,
    rewire: bool = False,
    previous: Fit | None = None,
    pretrain: "Callable[[Targets], Trained] | None" = None,
) -> Fit:
    """Fit the linear path or else wide networks, then narrow ones where they may add, and blend by held-out scores.

    The loop sets `reweight`, which keeps a model without each fold, and if True adds a path whose penalties the targets
    have shaped. Networks continue from its `previous` fit, and narrow ones otherwise from its `pretrain`. With
    `rewire`, the targets change the structure that wide networks read. Every scan must have weight, and a known target.
    """
    graphs, encodings = with_covariates(graphs, settings)
    reliable = ~patchy_regions(graphs.live)
    blocks = {name: block.compact().filled() for name, block in graphs.blocks.items()}
    graphs, confounds = graphs.with_blocks(blocks), blocks.pop("confounds", None)
    features = {
        name: Features.of(block.values, block.layout.counts, block.prior_share(targets.are_numbers), settings.device)
        for name, block in blocks.items()
    }
    check_size(len(graphs), sum(len(block.mean) for block in features.values()) if settings.linear_path else 0)
    means = {name: block.layout.unpack(features[name].mean) for name, block in blocks.items()}
    patchy = None if reliable.all() else ~reliable
    scores = Scores(targets, np.empty((len(graphs), 0)) if confounds is None else confounds.values)

    paths: list[LinearPath] = []
    if settings.linear_path:
        problem, tests = scores.problem(list(features.values())), [fold.test for fold in folds]
        if confounds is not None:
            problem = scores.with_true_differences(problem, fit_ridge(problem).held_out)
        paths = [fit_ridge(problem, () if reweight is None else tests)]
        scores.add(paths[0].held_out)
        if reweight:
            paths.append(fit_focused(problem, tests, paths[0]))
            scores.add(paths[1].held_out, _MIN_FOCUS_GAIN)

    def trainer() -> "Trainer":
        from skconn.prediction.networks import Trainer  # and only now torch

        return Trainer(without_regions(graphs, patchy, means), scores.targets, folds, settings, rng)

    trained: dict[str, Trained] = {}
    start = previous.trained if previous else {}
    if not paths:
        trained["wide"] = trainer().wide(scores.problem([]), start.get("wide"), rewire)
        scores.add(trained["wide"].held_out)
    read = [(features[name], blocks[name].layout.among(reliable)) for name in graphs.channels]
    if settings.network == "always" or (settings.network and scores.may_interact(read)):
        first = start.get("narrow") or (pretrain(scores.targets) if pretrain else None)
        trained["narrow"] = trainer().narrow(scores.blended(), first)
        scores.add(trained["narrow"].held_out, _MIN_NETWORK_GAIN)

    def assemble(model: int) -> Predictor:
        """Return the predictor without a fold, or at -1 the one from all scans."""
        weights, intercept, confound_coef = scores.solution()
        coefs = {}
        for index, (name, block) in enumerate(blocks.items()):
            coef = np.zeros((len(intercept), len(block.layout.entries)), np.float32)
            for weight, path in zip(weights, paths, strict=False):
                coef += weight[:, np.newaxis].astype(np.float32) * path.coefs[index][model]
            intercept = intercept - coef @ (block.layout.counts * features[name].mean).astype(float)
            coefs[name] = block.layout.unpack(coef)
        for weight, path in zip(weights, paths, strict=False):
            intercept = intercept + weight * path.intercepts[model]
        kinds = zip(trained.values(), weights[len(paths) :], strict=True)
        ensembles = [kind.ensemble(weight, model) for kind, weight in kinds if weight.any()]
        predictor = Predictor(list(graphs.channels), coefs, dict(means), intercept, encodings, ensembles)
        if confounds is not None:
            coefs["confounds"], predictor.means["confounds"] = confound_coef, np.zeros_like(confound_coef[0])
            predictor.confound_range = np.array([confounds.values.min(axis=0), confounds.values.max(axis=0)])
        return replace(predictor, scales=scores.scale, patchy=patchy)

    held_out = scores.in_units(scores.blended())
    mean_scores = np.average(held_out, axis=0, weights=scores.known * targets.subject_weights[:, np.newaxis])
    return Fit(replace(assemble(-1), mean_scores=mean_scores), held_out, assemble, trained)


def with_covariates(graphs: Graphs, settings: Settings) -> tuple[Graphs, dict[str, dict[str, Any]]]:
    """Return the graphs with a block each for confounds and covariates, and the fields of those blocks' encodings.

    Where graphs follow the scans' frames, those are confounds too.
    """
    names = {"confounds": as_names(settings.confounds), "covariates": as_names(settings.covariates)}
    if both := set(names["confounds"]) & set(names["covariates"]):
        raise ValueError(f"{both.pop()!r} is among both confounds and covariates. Either remove it or predict from it.")
    if names["covariates"] and not settings.linear_path:
        raise ValueError("Only the linear path reads covariates. Set linear_path=True, or leave them out.")
    if graphs.follows_frames and len({(scan.n_frames, scan.n_usable) for scan in graphs.scans}) > 1:
        names["confounds"] += FRAME_COUNTS
    encodings = {
        role: Encoding.fit(with_frame_counts(graphs.scans, chosen), chosen) for role, chosen in names.items() if chosen
    }
    blocks = {role: replace(covariate_block(graphs, one), share=_COVARIATE_SHARE) for role, one in encodings.items()}
    return graphs.with_blocks(blocks), {role: encoding._asdict() for role, encoding in encodings.items()}
