"""The held-out scores of a predictor's parts, which decide what each part counts."""

import numpy as np

from skconn.data.subjects import first_scans, repeated_scans
from skconn.data.targets import Targets
from skconn.numerics.linear.calibration import cross_entropy, fit_blend, squared_error
from skconn.numerics.linear.interactions import interaction_log_odds
from skconn.numerics.linear.paths import Problem
from skconn.numerics.linear.solvers import Features

# Regression on indicators times two gives scores near logits, where probabilities are not extreme.
_LOGIT_SCALE = 2.0
# Networks train only where some product of two features predicts the linear path's errors with these log-odds.
_MIN_INTERACTION_LOG_ODDS = 2.0


class Scores:
    """The held-out scores of a predictor's parts, less what the confounds explain, and each task's blend of them.

    The linear path is fitted to what the confounds leave of the targets. It thereby learns to give every site the
    same mean score, which also holds it steady on a site that it has never seen.
    """

    def __init__(self, targets: Targets, confounds: np.ndarray) -> None:
        self.known = ~np.isnan(targets.values)
        self._centre, self.scale = np.zeros(self.known.shape[1]), np.ones(self.known.shape[1])
        if targets.are_numbers:
            weights = self.known * targets.weights[:, np.newaxis]
            self._centre = np.average(np.nan_to_num(targets.values), axis=0, weights=weights)
            variances = np.average(np.nan_to_num(targets.values - self._centre) ** 2, axis=0, weights=weights)
            self.scale = np.where(np.nanmax(targets.values, 0) > np.nanmin(targets.values, 0), variances**0.5, 1)
        self.targets = targets._replace(values=(targets.values - self._centre) / self.scale)
        self._values = np.nan_to_num(self.targets.values)
        self._loss = squared_error if targets.are_numbers else cross_entropy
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
        self._min_gains.append(min_gain)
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

    def may_interact(self, channels: list[tuple[Features, np.ndarray]]) -> bool:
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
                blend = fit_blend(*arguments, self._min_gains[1:])
                weights[:, task], intercept[task] = blend.weights[:, np.newaxis], blend.intercept
        return self._blend

    def _regress(self, columns: np.ndarray) -> np.ndarray:
        roots = np.sqrt(self.targets.subject_weights * self.known.T)
        pairs = zip(roots, columns.T, strict=True)
        return np.array([np.linalg.lstsq(self._design * w[:, None], w * y, rcond=1e-5)[0] for w, y in pairs]).T

    def _unexplained(self, columns: np.ndarray) -> np.ndarray:
        return (columns - self._design @ self._regress(columns)) * self.known
