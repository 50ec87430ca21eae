"""The rules that turn findings into actions, where the user has not decided."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from raysgl.cleaning.checks.copies.check import COPY
from raysgl.options import DEFAULT_THRESHOLD


@dataclass(frozen=True)
class Policy:
    threshold: float = DEFAULT_THRESHOLD
    contamination: float | None = None  # if given, this share of the images is flagged instead
    refile: bool = False
    kinds: frozenset[str] = frozenset()  # removed, besides those that are by default

    @property
    def duplicates(self) -> bool:
        return COPY.name in self.kinds

    def extended(self, other: "Policy") -> "Policy":
        """With the other's moves too."""
        return replace(self, refile=self.refile or other.refile, kinds=self.kinds | other.kinds)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"kinds": sorted(self.kinds)}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Policy":
        return cls(record["threshold"], record["contamination"], record["refile"], frozenset(record["kinds"]))
