"""Each task's own defaults, and the options that it has no use for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from raysgl.errors import RaysglError
from raysgl.options import Options, TaskName, flag

Kind = TypeVar("Kind", bound=Options)


@dataclass(frozen=True)
class TaskDefaults:
    task: TaskName
    values: Mapping[str, Any]  # in place of the fields' own
    unused: tuple[str, ...]

    def applied_to(self, options: Kind) -> Kind:
        """An option that is for the other task is refused."""
        fields = type(options).model_fields
        for key in self.unused:
            if key in fields and getattr(options, key) != fields[key].default:
                (other,) = set(TaskName) - {self.task}
                raise RaysglError(f"{flag(key)} is for --task {other}. Leave it out, or give that task.")
        unset = self.values.keys() & fields.keys() - options.model_fields_set
        return options.model_copy(update={key: self.values[key] for key in unset} | {"task": self.task})


FOR_CATEGORIES = TaskDefaults(
    TaskName.CATEGORIES, {}, unused=("sizes", "also_backbones", "budget", "region", "min_area", "keep_variants")
)  # the fields' own are its defaults
FOR_DEFECTS = TaskDefaults(
    TaskName.DEFECTS,
    {
        "rounds": 4,
        "hidden": 640,
        "epochs": 3,
        "batch_size": 2048,
        "lam": 1.0,
        "mu": 0.9,
        "hidden_range": (320, 640),
        "population": 12,
        "methods": ("ensemble", "prototypes", "knn", "mahalanobis", "rocsvm"),
    },
    unused=(
        *("objectives", "negative_weight", "negative_weight_range", "train_outliers", "repeats"),
        *("center", "relu_output", "error_scaling", "normalize", "fast", "frame"),
    ),
)
BY_TASK: dict[str, TaskDefaults] = {defaults.task: defaults for defaults in (FOR_CATEGORIES, FOR_DEFECTS)}
