"""A backbone's weights inside a copy of a run, so that MLflow's model needs no download."""

import os
import shutil
from pathlib import Path

from raysgl.data.backbone import PIXELS, Backbone
from raysgl.features import backbones
from raysgl.runs.files import Folder


def copy_weights(backbone: Backbone, run: Path) -> None:
    if backbone.name != PIXELS:
        (folder := run / _name_of(backbone)).mkdir(parents=True, exist_ok=True)
        for file in backbones.weight_files(backbone):
            shutil.copyfile(file, folder / file.name)


def carried_backbone(run: Folder, record: Backbone) -> Backbone | None:
    folder = run.path(_name_of(record))
    return backbones.with_weights(record, folder) if os.path.isdir(folder) else None


def _name_of(backbone: Backbone) -> str:
    return f"backbones/{backbone.revision}"
