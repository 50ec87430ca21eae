import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import raysgl
from examples.drawn_parts import draw_product
from raysgl.features import backbones
from tests.helpers import LOCAL, SMALL_PARTS, TINY_SEARCH, blobs, dirty_folder

pytest_plugins = ["tests.servers", "tests.cleaning.reviewing"]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
os.environ.setdefault("HF_HOME", str(CACHE / "huggingface"))
os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_worker_niceness": "0",  # else its workers starve beside other tests
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test touches the user's cache or Ray token. The file keeps Ray from asking cloud metadata services."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache"), "XDG_STATE_HOME": str(home / ".state")}


@pytest.fixture(scope="session", autouse=True)
def private_ray_folder():
    """A job finds its cluster through a file there, so two test processes cannot share one. Socket paths are short."""
    with tempfile.TemporaryDirectory(dir="/tmp" if os.name == "posix" else None, ignore_cleanup_errors=True) as folder:
        os.environ["RAY_TMPDIR"] = folder
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


REAL_DATA = Path(os.environ.get("RAYSGL_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("no real images here: set RAYSGL_DATA")
    return REAL_DATA


@pytest.fixture(scope="session")
def need_backbone():
    def need(name):
        try:
            backbones.resolve(name)
        except raysgl.RaysglError:
            pytest.skip(f"the backbone {name} has not been downloaded")

    return need


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    return raysgl.search(*blobs(), out=tmp_path_factory.mktemp("searched"), **TINY_SEARCH, **LOCAL)


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    return draw_product(tmp_path_factory.mktemp("drawn") / "plate", train=30, test=3)


@pytest.fixture(scope="session")
def inspected(parts, tmp_path_factory):
    """A search for defects."""
    return raysgl.search(parts, out=tmp_path_factory.mktemp("inspected"), **SMALL_PARTS, **LOCAL)


@pytest.fixture
def cleaned(tmp_path):
    """A dirty folder of pictures, and its run."""
    data = dirty_folder(tmp_path / "photos")
    return data, raysgl.clean(data, out=tmp_path / "run", backbone="pixels", **LOCAL)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
