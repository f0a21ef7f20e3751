"""Held-out predictions against the truth."""

from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import ConfusionMatrixDisplay, PredictionErrorDisplay, RocCurveDisplay, confusion_matrix

from skconn.benchmark.predictions import evidence_for
from skconn.plotting.style import COLORS, GREY, axes_or_new, color, dashes, literal, marker, open_frame

_SCANS_A_BIN = 50


class PredictionDisplay:
    """ROC curves, calibration, a confusion matrix, or predicted against true numbers, by scikit-learn's displays.

    It draws the first repeat at the largest training share, so that each scan counts once, with all folds together.

    Parameters
    ----------
    predictions : DataFrame
        From `run_benchmark` or `score_models`, with ``return_predictions=True``.
    kind : {"roc", "calibration", "confusion", "scatter"}, optional
        By default ``"roc"`` for classes and ``"scatter"`` for numbers.
    model : str, optional
        By default, curves show all models, and the other kinds the first.
    target : optional
        Which number to show. By default, the first.

    Attributes
    ----------
    displays_ : list
        scikit-learn's displays, one a curve.
    ax_, figure_ : matplotlib artists

    See Also
    --------
    BenchmarkDisplay : The scores of these predictions.

    Examples
    --------
    >>> from skconn.benchmark import run_benchmark
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=30, n_regions=6, random_state=0)
    >>> _, predictions = run_benchmark(cohort.scans, cohort.labels, "tangent", return_predictions=True, verbose=0)
    >>> PredictionDisplay.from_predictions(predictions, kind="confusion").displays_[0].confusion_matrix.sum().item()
    30
    """

    def __init__(
        self, predictions: pd.DataFrame, *, kind: str | None = None, model: str | None = None, target: Any = None
    ) -> None:
        kinds = ["scatter"] if "target" in predictions else ["roc", "calibration", "confusion"]
        if kind not in (None, *kinds):
            raise ValueError(f"For these predictions, kind must be one of {kinds}; got {kind!r}.")
        for column, wanted in {"model": model, "target": target}.items():
            if wanted is not None:
                if wanted not in (known := list(dict.fromkeys(predictions.get(column, ())))):
                    raise ValueError(f"{column} must be one of {known}; got {wanted!r}.")
                predictions = predictions[predictions[column] == wanted]
        self.predictions = predictions.query("train_share == train_share.max() and repeat == repeat.min()")
        self.kind = kind or kinds[0]

    @classmethod
    def from_predictions(
        cls,
        predictions: pd.DataFrame,
        *,
        kind: str | None = None,
        model: str | None = None,
        target: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the predictions of `run_benchmark` or `score_models`."""
        return cls(predictions, kind=kind, model=model, target=target).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the figure."""
        self.ax_ = ax = axes_or_new(ax, 4.5, 4.5)
        self.figure_ = ax.figure
        first = self.predictions[self.predictions["model"] == self.predictions["model"].iloc[0]]
        if self.kind == "scatter":
            self.displays_ = [_scatter(first, ax)]
        elif self.kind == "confusion":
            self.displays_ = [_confusion(first, ax)]
        else:
            self.displays_ = _curves(self.predictions, self.kind, ax)
        return self


def _scatter(table: pd.DataFrame, ax: Axes) -> PredictionErrorDisplay:
    table = table[table["target"] == table["target"].iloc[0]].dropna(subset="truth")
    display = PredictionErrorDisplay(y_true=table["truth"].to_numpy(), y_pred=table["prediction"].to_numpy())
    points = {"color": COLORS[0], "s": 14, "alpha": 0.6, "linewidths": 0}
    display.plot(ax, kind="actual_vs_predicted", scatter_kwargs=points, line_kwargs={"color": GREY})
    model, target = literal(table[["model", "target"]].iloc[0])
    ax.set(xlabel=f"Predicted {target}", ylabel=f"True {target}", title=model)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    open_frame(ax)
    return display


def _confusion(table: pd.DataFrame, ax: Axes) -> ConfusionMatrixDisplay:
    codes, labels = pd.factorize(np.concatenate([table["truth"], table["prediction"]]), sort=True)
    display = ConfusionMatrixDisplay(confusion_matrix(*codes.reshape(2, -1)), display_labels=literal(labels))
    pale = {"im_kw": {"vmin": 0, "vmax": 2 * display.confusion_matrix.max()}, "text_kw": {"color": "black"}}
    display.plot(ax=ax, cmap="Blues", colorbar=False, values_format="d", **pale)
    ax.set(xlabel="Predicted", ylabel="True", title=literal(table["model"][:1])[0])
    return display


def _curves(table: pd.DataFrame, kind: str, ax: Axes) -> list:
    positive, contrast = table[["positive", "contrast"]].iloc[0]
    displays: list = []
    for model, rows in table.groupby("model", sort=False):
        for label in np.unique(rows["truth"]) if pd.isna(positive) else [positive]:
            (name,) = literal([f"{model}: {label}" if pd.isna(positive) else model])
            members, evidence = (rows["truth"] == label).to_numpy(int), evidence_for(rows, label)
            style = {"color": color(len(displays)), "linestyle": dashes(len(displays))}
            if kind == "roc":
                displays.append(RocCurveDisplay.from_predictions(members, evidence, name=name, ax=ax))
            elif rows.get(f"probability_{label}", pd.Series()).count():
                bins = {"n_bins": np.clip(len(rows) // _SCANS_A_BIN, 3, 10), "strategy": "quantile"}
                style |= {"marker": marker(len(displays))}
                displays.append(
                    CalibrationDisplay.from_predictions(members, evidence, name=name, ax=ax, ref_line=False, **bins)
                )
            else:
                continue
            displays[-1].line_.set(**style)  # the keyword for this differs between scikit-learn's releases
    if not displays:
        raise ValueError("None of these models gives probabilities, so there is no calibration to draw.")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", zorder=0)
    x, y = ("1 − specificity", "Sensitivity") if kind == "roc" else ("Predicted probability", "Observed share")
    ax.set(xlabel=x, ylabel=y, title=literal([contrast])[0], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    ax.legend(loc="lower right" if kind == "roc" else "upper left", frameon=False, fontsize="small")
    open_frame(ax)
    return displays
