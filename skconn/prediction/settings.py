"""The parameters that the classifier and the regressor share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_AUTO = {
    "beside the linear path": {"learning_rate": 0.015, "sparsity": 0.5},
    "alone": {"learning_rate": 0.002, "sparsity": 0.0},
}
_HEAD_WIDTH = 32


# A dataclass writes the constructor that scikit-learn wants, and plain functions read the estimator as these fields.
@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """See `SignedGCNClassifier`."""

    confounds: str | Sequence[str] | None = None
    covariates: str | Sequence[str] | None = None
    linear_path: bool = True
    network: bool | str = True
    negative_edges: bool = True
    compress_channels: bool | str = "auto"
    n_layers: int = 1
    width: int = 8
    dropout: float = 0.2
    sparsity: float | str = "auto"
    max_epochs: int = 200
    patience: int | str = "auto"
    batch_size: int = 32
    learning_rate: float | str = "auto"
    weight_decay: float = 0.01
    n_jobs: int | None = None
    device: str = "cpu"
    random_state: Any = None
    verbose: int = 0

    def auto(self, name: str) -> float:
        """Return ``sparsity`` or ``learning_rate`` as a number."""
        value = getattr(self, name)
        return _AUTO["beside the linear path" if self.linear_path else "alone"][name] if value == "auto" else value

    def architecture(self, n_regions: int, n_channels: int, n_outputs: int) -> dict[str, Any]:
        """Return the keywords of a `SignedGCN`."""
        blends = n_channels > 3 if self.compress_channels == "auto" else self.compress_channels
        return {
            "n_regions": n_regions,
            "n_outputs": n_outputs,
            "widths": (self.width,) * self.n_layers,
            "head_width": _HEAD_WIDTH,
            "dropout": self.dropout,
            "negative_edges": self.negative_edges,
            "n_blended": max(n_channels - 1, 1) if blends else 0,
        }
