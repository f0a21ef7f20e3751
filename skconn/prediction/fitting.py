"""The one function from graphs and targets to a predictor, with its held-out scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from skconn.data.covariates import Encoding, as_names
from skconn.data.graphs import Graphs
from skconn.data.subjects import Fold, first_scans, repeated_scans
from skconn.data.targets import Targets
from skconn.numerics.linear.calibration import cross_entropy, fit_blend, squared_error
from skconn.numerics.linear.interactions import interaction_log_odds
from skconn.numerics.linear.paths import LinearPath, Problem, check_size, fit_focused, fit_ridge
from skconn.numerics.linear.solvers import Features
from skconn.prediction.predictor import FRAME_COUNTS, Predictor, covariate_block, with_frame_counts
from skconn.prediction.settings import Settings

if TYPE_CHECKING:
    from skconn.prediction.networks import Trained, Trainer

# Regression on indicators times two gives scores near logits, where probabilities are not extreme.
_LOGIT_SCALE = 2.0
_COVARIATE_SHARE = 0.3
# Held-out log-likelihood, in nats, that a part must add. Stopping at its best epoch gains a network several by chance.
_MIN_FOCUS_GAIN = 4.0
_MIN_NETWORK_GAIN = 8.0
# Networks train only where some product of two features predicts the linear path's errors with these log-odds.
_MIN_INTERACTION_LOG_ODDS = 2.0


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
    blocks = {name: block.compact().filled() for name, block in graphs.blocks.items()}
    graphs, confounds = graphs.with_blocks(blocks), blocks.pop("confounds", None)
    features = {
        name: Features.of(block.values, block.layout.counts, block.share, settings.device)
        for name, block in blocks.items()
    }
    check_size(len(graphs), sum(len(block.mean) for block in features.values()) * settings.linear_path)
    scores = _Scores(targets, np.empty((len(graphs), 0)) if confounds is None else confounds.values)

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

    trained: dict[str, Trained] = {}
    start = previous.trained if previous else {}
    if not paths:
        trained["wide"] = _trainer(graphs, scores.targets, folds, settings, rng).wide(
            scores.problem([]), start.get("wide"), rewire
        )
        scores.add(trained["wide"].held_out)
    if settings.network == "always" or (
        settings.network and scores.may_interact([features[name] for name in graphs.channels])
    ):
        first = start.get("narrow") or (pretrain(scores.targets) if pretrain else None)
        trained["narrow"] = _trainer(graphs, scores.targets, folds, settings, rng).narrow(scores.blended(), first)
        scores.add(trained["narrow"].held_out, _MIN_NETWORK_GAIN)

    def assemble(model: int) -> Predictor:
        """Return the predictor without a fold, or at -1 the one from all scans."""
        weights, intercept, confound_coef = scores.solution()
        coefs, means = {}, {}
        for index, (name, block) in enumerate(blocks.items()):
            coef = np.zeros((len(intercept), len(block.layout.entries)), np.float32)
            for weight, path in zip(weights, paths, strict=False):
                coef += weight[:, np.newaxis].astype(np.float32) * path.coefs[index][model]
            intercept = intercept - coef @ (block.layout.counts * features[name].mean).astype(float)
            coefs[name], means[name] = block.layout.unpack(coef), block.layout.unpack(features[name].mean)
        for weight, path in zip(weights, paths, strict=False):
            intercept = intercept + weight * path.intercepts[model]
        if confounds is not None:
            coefs["confounds"], means["confounds"] = confound_coef, np.zeros(confound_coef.shape[1], np.float32)
        kinds = zip(trained.values(), weights[len(paths) :], strict=True)
        ensembles = [kind.ensemble(weight, model) for kind, weight in kinds if weight.any()]
        return Predictor(list(graphs.channels), coefs, means, intercept, encodings, ensembles, scales=scores.scale)

    held_out = scores.in_units(scores.blended())
    mean_scores = np.average(held_out, axis=0, weights=scores.known * targets.subject_weights[:, np.newaxis])
    return Fit(replace(assemble(-1), mean_scores=mean_scores), held_out, assemble, trained)


def _trainer(*arguments: Any) -> "Trainer":
    """Load torch only where a network trains."""
    from skconn.prediction.networks import Trainer

    return Trainer(*arguments)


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


class _Scores:
    """The held-out scores of a predictor's parts, less what the confounds explain, and each task's blend of them.

    The linear path is fitted to what the confounds leave of the targets. It thereby learns to give every site the
    same mean score, which also holds it steady on a site that it has never seen.
    """

    def __init__(self, targets: Targets, confounds: np.ndarray) -> None:
        self.known = ~np.isnan(targets.values)
        self._centre, self.scale = np.zeros(self.known.shape[1]), np.ones(self.known.shape[1])
        if targets.are_numbers:
            spread = np.nanstd(targets.values, axis=0)
            self._centre, self.scale = np.nanmean(targets.values, axis=0), np.where(spread > 0, spread, 1)
        self.targets = targets._replace(values=(targets.values - self._centre) / self.scale)
        self._values, self._loss = (
            np.nan_to_num(self.targets.values),
            squared_error if targets.are_numbers else cross_entropy,
        )
        self._design = np.c_[confounds, np.ones(len(confounds))]
        self._parts: list[np.ndarray] = []
        self._slopes: list[np.ndarray] = []
        self._min_gains: list[float] = []
        self._blend: tuple[np.ndarray, np.ndarray] | None = None

    def problem(self, blocks: list[Features]) -> Problem:
        targets, subjects = self.targets, self.targets.subjects
        values = self._unexplained(self._values) * (1 if targets.are_numbers else _LOGIT_SCALE)
        firsts, repeated = first_scans(subjects), repeated_scans(subjects)
        return Problem(blocks, values, self.known, targets.tasks, targets.weights, firsts, repeated)

    def with_true_differences(self, problem: Problem, held_out: np.ndarray) -> Problem:
        """Give the targets back as much of the confounds' part as held-out scores follow the rest.

        A site with more patients should score higher by that much. Held to less, the path would lean on its offset.
        """
        within, whole = problem.targets, self._values * (1 if self.targets.are_numbers else _LOGIT_SCALE)
        slopes = np.vecdot(self._unexplained(held_out).T, within.T) / (np.vecdot(within.T, within.T) + 1)
        between = (whole - whole.sum(axis=0) / self.known.sum(axis=0) - within) * self.known
        return problem._replace(targets=within + slopes.clip(0, 1) * between)

    def add(self, held_out: np.ndarray, min_gain: float = 0.0) -> None:
        """Offer a part's scores. After the first, it must add `min_gain` nats to count."""
        self._min_gains += [min_gain] * bool(self._parts)
        self._slopes.append(self._regress(held_out)[:-1])
        self._parts.append(held_out - self._design[:, :-1] @ self._slopes[-1])
        self._blend = None

    def blended(self) -> np.ndarray:
        if not self._parts:
            return np.zeros_like(self._values)
        weights, intercept = self._fit_blend()
        return np.einsum("pc,pnc->nc", weights, self._parts) + intercept

    def in_units(self, scores: np.ndarray) -> np.ndarray:
        return scores * self.scale + self._centre

    def solution(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the parts' weights in each column, the intercept and the confounds' coefficients, in y's units."""
        weights, intercept = self._fit_blend()
        weights = weights * self.scale
        return weights, self.in_units(intercept), -np.einsum("pc,pdc->cd", weights, self._slopes).astype(np.float32)

    def may_interact(self, channels: list[Features]) -> bool:
        """Tell whether a network has any prospect of adding to the parts so far."""
        errors = self._loss(self.blended(), self._values, self.targets.weights[:, np.newaxis] * self.known)[1]
        errors = self._unexplained(errors)[:, int(len(self.targets.classes) == 2) :]
        log_odds = interaction_log_odds(channels, errors, first_scans(self.targets.subjects))
        return bool(log_odds.max() - np.log(len(log_odds)) > _MIN_INTERACTION_LOG_ODDS)

    def _fit_blend(self) -> tuple[np.ndarray, np.ndarray]:
        if self._blend is None:
            self._blend = weights, intercept = np.zeros((len(self._parts), len(self.scale))), np.zeros(len(self.scale))
            parts, scan_weights = np.array(self._parts), self.targets.subject_weights
            for task in self.targets.tasks:
                rows = self.known[:, task.start]
                arguments = parts[:, rows, task], self._values[rows, task], scan_weights[rows], self._loss
                blend = fit_blend(*arguments, self._min_gains)
                weights[:, task], intercept[task] = blend.weights[:, np.newaxis], blend.intercept
        return self._blend

    def _regress(self, columns: np.ndarray) -> np.ndarray:
        roots = np.sqrt(self.targets.subject_weights * self.known.T)
        pairs = zip(roots, columns.T, strict=True)
        return np.array([np.linalg.lstsq(self._design * w[:, None], w * y, rcond=1e-5)[0] for w, y in pairs]).T

    def _unexplained(self, columns: np.ndarray) -> np.ndarray:
        return (columns - self._design @ self._regress(columns)) * self.known
