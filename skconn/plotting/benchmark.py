"""A benchmark's scores with their intervals."""

from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from skconn.benchmark.scoring import METRICS
from skconn.benchmark.summary import check_metric, summarize
from skconn.plotting.style import COLORS, GREY, axes_or_new, color, dashes, literal, marker, open_frame


class _SummaryDisplay:
    def __init__(self, summary: pd.DataFrame, *, metric: str | None = None, target: Any = None) -> None:
        targets = list(dict.fromkeys(summary.get("target", ())))
        if target not in (None, *targets):
            raise ValueError(f"target must be one of {targets}; got {target!r}.")
        self.summary = summary[summary["target"] == (targets[0] if target is None else target)] if targets else summary
        self.metric = check_metric(summary, metric)

    def _margins(self, rows: pd.DataFrame) -> np.ndarray:
        """Return how far the intervals reach below and above the means."""
        return np.abs(rows[[f"{self.metric}_low", f"{self.metric}_high"]].to_numpy().T - rows[self.metric].to_numpy())

    def _label(self) -> str:
        subjects = [self.summary[column].iloc[0] for column in ("target", "contrast") if column in self.summary]
        return ", ".join([METRICS[self.metric].title, *literal(subjects)])


class BenchmarkDisplay(_SummaryDisplay):
    """Each model's mean score and its interval at the largest training share, the best model on top.

    Parameters
    ----------
    summary : DataFrame
        From `skconn.benchmark.summarize`.
    metric : str, optional
        By default ``auroc``, or ``r`` for numbers.
    target : optional
        Which number to show. By default, the first.

    Attributes
    ----------
    errorbar_, ax_, figure_ : matplotlib artists

    See Also
    --------
    PredictionDisplay : The predictions behind the scores.
    """

    @classmethod
    def from_results(
        cls,
        results: pd.DataFrame,
        *,
        metric: str | None = None,
        target: Any = None,
        baseline: str = "tangent",
        ax: Axes | None = None,
    ) -> Self:
        """Plot the results of `run_benchmark`, with 95% intervals that are corrected for overlapping folds."""
        return cls(summarize(results), metric=metric, target=target).plot(ax, baseline=baseline)

    def plot(self, ax: Axes | None = None, *, baseline: str = "tangent") -> Self:
        """Draw the scores, with a line through that of the model named `baseline`, if there is one."""
        rows = self.summary[self.summary["train_share"] == self.summary["train_share"].max()]
        rows = rows.sort_values(self.metric, ascending=self.metric != "mae", na_position="first")
        self.ax_ = ax = axes_or_new(ax, 6.5, 1.3 + 0.3 * len(rows))
        self.figure_ = ax.figure
        heights = np.arange(len(rows))
        self.errorbar_ = ax.errorbar(
            rows[self.metric], heights, xerr=self._margins(rows), fmt="o", color=COLORS[0], capsize=3
        )
        if (chance := METRICS[self.metric].chance) is not None:
            ax.axvline(chance, color=GREY, linestyle=":", label="Chance")
        for score in rows.loc[rows["model"] == baseline, self.metric].dropna():
            ax.axvline(score, color=COLORS[1], linestyle="--", linewidth=1, label="Baseline")
        if ax.get_legend_handles_labels()[0]:
            ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
        names = [
            f"{row.model} ({row.n_failed} folds failed)" if row.n_failed else row.model for row in rows.itertuples()
        ]
        ax.set_yticks(heights, literal(names))
        ax.set(xlabel=self._label(), ylim=(-0.6, len(rows) - 0.4))
        open_frame(ax)
        return self


class LearningCurveDisplay(_SummaryDisplay):
    """Each model's mean score and its interval against the share of the training subjects.

    Parameters
    ----------
    summary : DataFrame
        From `skconn.benchmark.summarize`.
    metric : str, optional
        By default ``auroc``, or ``r`` for numbers.
    target : optional
        Which number to show. By default, the first.

    Attributes
    ----------
    errorbars_ : dict
        Each model's artists, by its name.
    ax_, figure_ : matplotlib artists

    See Also
    --------
    BenchmarkDisplay : The scores at the largest share.
    """

    @classmethod
    def from_results(
        cls, results: pd.DataFrame, *, metric: str | None = None, target: Any = None, ax: Axes | None = None
    ) -> Self:
        """Plot the results of `run_benchmark` with several ``train_shares``, with 95% intervals."""
        return cls(summarize(results), metric=metric, target=target).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw a curve a model."""
        self.ax_ = ax = axes_or_new(ax, 7, 4.5)
        self.figure_ = ax.figure
        models = self.summary.groupby("model", sort=False)
        self.errorbars_ = {}
        for index, (name, rows) in enumerate(models):
            rows = rows.sort_values("train_share")
            nudge = 1.1 ** ((index + 0.5) / len(models) - 0.5)  # Keeps the models' intervals from covering each other.
            style = {"color": color(index), "marker": marker(index), "linestyle": dashes(index), "elinewidth": 0.8}
            self.errorbars_[name] = ax.errorbar(
                rows["train_share"] * nudge, rows[self.metric], self._margins(rows), **style
            )
        shares = np.unique(self.summary["train_share"])
        ax.set(xscale="log", xlabel="Share of the training subjects", ylabel=self._label())
        ax.set_xticks(shares, [f"{100 * share:.3g}%" for share in shares])
        ax.xaxis.set_minor_locator(NullLocator())
        handles, names = list(self.errorbars_.values()), literal(self.errorbars_)
        ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        open_frame(ax)
        return self
