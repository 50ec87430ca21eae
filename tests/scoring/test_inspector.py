from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from threadpoolctl import threadpool_info, threadpool_limits

import raysgl
from raysgl.scoring.inspector import Inspector


@pytest.mark.parametrize("device", ["cpu", "cuda"])  # `pixels` has no network, so "cuda" only makes batches
def test_a_bad_picture_fails_none_of_its_neighbours(parts, inspected, device):
    good, flawed = parts / "test/good/000.jpg", parts / "test/stain/000.jpg"
    bad = [b"", b"hello", "nowhere.jpg", "a\0b", good.read_bytes()[:3000], Image.new("RGB", (0, 4))]
    judge = raysgl.load(inspected.out).judge()
    first, *refused, last = Inspector(judge, device).inspect([good, *bad, flawed])
    assert [first.score, last.score] == raysgl.load(inspected.out).score([good, flawed])["score"].tolist()
    assert [(one.is_flagged, one.reason.partition(":")[0]) for one in refused] == [(True, "unreadable")] * len(bad)


def test_threads_get_the_verdicts_of_one_and_leave_numpy_as_it_was(parts, inspected):
    models, paths = raysgl.load(inspected.out), sorted(parts.glob("test/*/*")) * 2
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(6) as threads:
        before = threadpool_info()
        together = pd.concat(threads.map(models.score, paths), ignore_index=True)
        assert threadpool_info() == before
    pd.testing.assert_frame_equal(together, models.score(paths))
    assert np.ptp(together["score"]) > 1
