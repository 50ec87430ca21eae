"""Which backbone and which engine a command embeds with."""

from dataclasses import replace

from raysgl.compute.work import Pool
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset
from raysgl.errors import RaysglError
from raysgl.features import backbones, quick
from raysgl.options import BackboneOptions, MachineOptions


def choose_backbone(dataset: Dataset, options: BackboneOptions, recorded: Backbone | None = None) -> Backbone | None:
    """None if the dataset has its features already. A run's own backbone keeps its preprocessing and its engine."""
    if dataset.features is not None:
        return None
    name = backbones.full_name(options.backbone or backbones.DEFAULT)
    if recorded and name == recorded.name and options.fast == recorded.fast:
        if options.frame not in (None, frame := backbones.frame_of(recorded)):
            raise RaysglError(f"The run was embedded with --frame {frame}. Leave --frame out, or add --overwrite.")
        return backbones.from_record(recorded, None, options.downloads)
    backbone = backbones.resolve(name, fast=options.fast, downloads=options.downloads)
    return backbone if options.frame == "centre" else backbones.with_whole_frame(backbone)


def quickest(backbone: Backbone, options: MachineOptions, pool: Pool) -> Backbone:
    """One engine for every node. A GPU that is asked for may be still to come."""
    if options.gpus or not quick.suits(backbone) or pool.gpu_works():
        return backbone
    return replace(backbone, engine=backbones.QUICK)


def quickest_for_patches(backbone: Backbone, options: MachineOptions, pool: Pool) -> Backbone:
    if quick.is_resnet(backbone) and not (options.gpus or pool.gpu_works()):
        return replace(backbone, engine=backbones.RESNET)
    return quickest(backbone, options, pool)
