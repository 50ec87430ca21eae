"""How fast pictures reach a GPU's network: our decoding processes, against a `DataLoader` with every core."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from joblib import cpu_count
from PIL import Image
from torchvision import transforms

from benchmarks.timing import in_turns, show_ratio, timed
from raysgl.data.backbone import Backbone
from raysgl.features.embedding import GPU_TASK
from raysgl.features.encoder import GPU_BATCH


class Pictures(torch.utils.data.Dataset):
    """As torchvision's examples prepare them."""

    def __init__(self, paths: Sequence[Path], backbone: Backbone) -> None:
        resize = transforms.Resize(backbone.size, transforms.InterpolationMode.BICUBIC)
        self.prepare = transforms.Compose(
            [resize, transforms.ToTensor(), transforms.Normalize(backbone.mean, backbone.std)]
        )
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> torch.Tensor:
        return self.prepare(Image.open(self.paths[number]).convert("RGB"))


def compare(
    title: str,
    paths: Sequence[Path],
    backbone: Backbone,
    ours: Callable[[list[str]], object],
    network: Callable[[torch.Tensor], object],
) -> None:
    """`ours` gets a task's files, and `network` the loader's batches. Both sides keep their processes between turns."""
    loader = torch.utils.data.DataLoader(
        Pictures(paths, backbone), GPU_BATCH, num_workers=cpu_count(), persistent_workers=True
    )
    tasks = [list(map(str, paths[start : start + GPU_TASK])) for start in range(0, len(paths), GPU_TASK)]
    sides = {
        "loader": lambda: timed(lambda: list(map(network, loader))),
        "ours": lambda: timed(lambda: list(map(ours, tasks))),
    }
    in_turns(sides, 1)
    seconds = in_turns(sides)
    show_ratio(f"{title}, {len(paths) / min(seconds['ours']):.0f} a second", seconds["loader"], seconds["ours"])
