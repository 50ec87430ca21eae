import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_the_gpu_checks_run_through_on_a_cpu():
    done = subprocess.run([sys.executable, "-m", "benchmarks.gpu", "cpu"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "skipped" not in done.stdout
