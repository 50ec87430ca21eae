"""A run as a line uses it: wholly in memory, so that nothing which happens to its folder changes a verdict."""

from dataclasses import dataclass

from PIL import Image

from raysgl.detectors.memory import Memory
from raysgl.detectors.registry import CLASSES
from raysgl.detectors.saving import from_bytes
from raysgl.errors import RaysglError
from raysgl.line.drift import Reference
from raysgl.options import ModelOptions, TaskName
from raysgl.runs.folder import RunFolder
from raysgl.scoring.defects import DefectJudge
from raysgl.scoring.products import ProductModels
from raysgl.scoring.store import ModelEntry, read_index


def open_products(location: str, options: ModelOptions) -> ProductModels:
    run = RunFolder(location)
    index = None if run.is_cleaning() else read_index(run)
    if index is None or index.task != TaskName.DEFECTS:
        raise RaysglError(f"{run} is no run for defects. Make one with `raysgl search GOOD_PICTURES --task defects`.")
    return ProductModels(run, index, options)


def read_memory(run: RunFolder, entry: ModelEntry) -> Memory | None:
    name = f"models/{entry.memory}"
    return from_bytes(run.read(name), name, CLASSES) if entry.memory and run.exists(name) else None


@dataclass(frozen=True)
class ServedRun:
    location: str
    judge: DefectJudge
    references: dict[str, Reference]  # by product
    sample: Image.Image  # to warm up on

    @classmethod
    def open(cls, location: str, options: ModelOptions) -> "ServedRun":
        models, references = open_products(location, options), {}
        for product, entry in models.entries.items():
            if memory := read_memory(models.run, entry):
                references[product] = Reference(
                    memory.sketches_, memory.measures_, memory.held_out_scores_[: len(memory.sketches_)]
                )
        sample = Image.new("RGB", models.index.picture_size or (256, 256))
        return cls(str(models.run), models.judge(options.threshold), references, sample)
