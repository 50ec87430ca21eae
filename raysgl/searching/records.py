"""What a trial gives, as the journal keeps it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

Weights = dict[str, float]  # of an ensemble, by member


@dataclass(frozen=True)
class Validation:
    """A detector's standardised strangeness on held-out training rows. The same rows serve every method."""

    own: list[float]
    seen: list[float]
    unseen: list[float]


@dataclass(frozen=True)
class Trial:
    """One method, trained once on one category, and tested."""

    category: str
    method: str
    train_outliers: float
    repeat: int
    measures: dict[str, float] = field(default_factory=dict)
    roc: list[float] = field(default_factory=list)
    auc_by_round: list[float] = field(default_factory=list)
    coefficients: list[float] = field(default_factory=list)
    validation: Validation | None = None

    @property
    def setting(self) -> tuple[float, int]:
        return self.train_outliers, self.repeat

    def to_json(self) -> dict[str, Any]:
        record = asdict(self)
        return record.pop("measures") | record

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Trial":
        names = {item.name for item in fields(cls)}
        known = {key: value for key, value in record.items() if key in names}
        known["validation"] = Validation(**known["validation"]) if known.get("validation") else None
        return cls(**known, measures={key: value for key, value in record.items() if key not in names})
