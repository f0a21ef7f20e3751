"""The parameters that the classifier and the regressor share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_AUTO = {
    "narrow": {"width": 8, "learning_rate": 0.015, "sparsity": 0.5},
    "wide": {"width": 128, "learning_rate": 0.001},
}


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
    width: int | str = "auto"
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

    def auto(self, name: str, kind: str) -> Any:
        """Return ``width``, ``sparsity`` or ``learning_rate`` as a number, for a "narrow" or a "wide" network."""
        return _AUTO[kind][name] if (value := getattr(self, name)) == "auto" else value

    def architecture(self, kind: str, n_regions: int, n_channels: int, n_outputs: int) -> dict[str, Any]:
        """Return the keywords that both kinds of network take."""
        blends = n_channels > 3 if self.compress_channels == "auto" else self.compress_channels
        return {
            "n_regions": n_regions,
            "n_outputs": n_outputs,
            "widths": (self.auto("width", kind),) * self.n_layers,
            "dropout": self.dropout,
            "negative_edges": self.negative_edges,
            "n_blended": max(n_channels - 1, 1) if blends else 0,
        }
