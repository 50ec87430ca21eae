"""anomalib's PatchCore at its defaults, on one product. It runs in anomalib's own environment, without raysgl.

python benchmarks/patchcore.py maps PRODUCT OUT.npz   each test picture's score and map
python benchmarks/patchcore.py seconds PRODUCT        its time to fit on every core, and to score on one, as JSON
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from anomalib.data.utils import read_image
from anomalib.models import Patchcore
from anomalib.models.components.sampling import KCenterGreedy

TIMED_STEPS, TIMED_PICTURES = 200, 10
SHORTLIST = 2000


def prepared(peer: Patchcore, path: Path) -> torch.Tensor:
    return peer.pre_processor.transform(read_image(path, as_tensor=True))[None]


def embedded(peer: Patchcore, product: Path) -> torch.Tensor:
    peer.model.train()
    return torch.cat([peer.model(prepared(peer, path)) for path in sorted(product.glob("train/good/*"))])


def coreset(rows: torch.Tensor, count: int) -> list[int]:
    """The picks of anomalib's greedy loop, far sooner: only rows that can be the farthest are updated at each step."""
    chosen = [int(torch.randint(len(rows), ()))]
    distances = torch.cdist(rows, rows[chosen])[:, 0]
    while len(chosen) < count:
        nearness, numbers = distances.topk(SHORTLIST + 1)
        bound, nearness, numbers, new = nearness[-1], nearness[:-1], numbers[:-1], []
        shortlist = rows[numbers]
        while nearness.max() >= bound and len(chosen) + len(new) < count:
            farthest = nearness.argmax()
            new.append(int(numbers[farthest]))
            nearness = nearness.minimum((shortlist - shortlist[farthest]).norm(dim=1))
        distances = distances.minimum(torch.cdist(rows, rows[new]).amin(dim=1))
        chosen += new
    return chosen


def maps(product: Path, out: str) -> None:
    peer = Patchcore()
    sampler = KCenterGreedy(embedded(peer, product), peer.coreset_sampling_ratio)
    projected = sampler.model.fit(sampler.embedding).transform(sampler.embedding)
    peer.model.memory_bank = sampler.embedding[coreset(projected, sampler.coreset_size)]
    peer.model.eval()
    paths = sorted(product.glob("test/*/*"))
    found = [peer.model(prepared(peer, path)) for path in paths]
    np.savez(
        out,
        paths=[path.relative_to(product).as_posix() for path in paths],
        scores=[float(one.pred_score) for one in found],
        maps=[one.anomaly_map[0, 0].numpy() for one in found],
    )


def seconds(product: Path) -> None:
    """Every step of the coreset does the same work, so its first steps are timed, and scaled to all."""
    peer, start = Patchcore(), time.perf_counter()
    rows = embedded(peer, product)
    embedding, steps = time.perf_counter() - start, int(len(rows) * peer.coreset_sampling_ratio)
    took = []
    for count in (2, 2 + TIMED_STEPS):
        start = time.perf_counter()
        KCenterGreedy(rows, (count + 0.5) / len(rows)).sample_coreset()
        took.append(time.perf_counter() - start)
    fit = embedding + took[0] + (took[1] - took[0]) * steps / TIMED_STEPS

    torch.set_num_threads(1)
    peer.model.memory_bank, scoring = rows[:steps].clone(), []
    peer.model.eval()
    for path in sorted(product.glob("test/*/*"))[:TIMED_PICTURES]:
        start = time.perf_counter()
        peer.model(prepared(peer, path))
        scoring.append(time.perf_counter() - start)
    print(json.dumps({"fit": fit, "picture": float(np.median(scoring)), "weights": peer.model.memory_bank.numel()}))


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        {"maps": maps, "seconds": seconds}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
