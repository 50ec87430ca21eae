"""A wheel, and an install from git, each used away from the checkout. The dependencies are this environment's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import LOCAL, ROOT, TINY, dirty_folder, flags


def wheel():
    shutil.copytree(ROOT, "copy", ignore=shutil.ignore_patterns(".*", "demo", "build", "*.egg-info", "ml*"))
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "copy"], check=True)
    return next(Path("copy/dist").glob("*.whl"))


def repository():
    shutil.copytree(ROOT, "copy", ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "tests"))
    for step in ("init", "add --all", "-c user.name=test -c user.email=test@example.com commit --message all"):
        subprocess.run(["git", "-C", "copy", *step.split()], check=True, capture_output=True)
    return f"git+{Path('copy').absolute().as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(repository, marks=pytest.mark.slow)])
def test_an_installed_copy_searches_and_cleans(source):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", "site", source()],
        check=True,
    )
    env = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    where = subprocess.check_output([sys.executable, "-c", "import raysgl; print(raysgl.__file__)"], env=env, text=True)
    assert where.startswith(env["PYTHONPATH"])
    assert Path("site/raysgl/py.typed").exists()
    dirty_folder(Path("photos"))
    for command, options in {"search": TINY | {"generations": 1, "methods": "adae-sgl"}, "clean": {}}.items():
        subprocess.run(
            [
                "site/bin/raysgl",
                command,
                "photos",
                "--out",
                command,
                "--backbone",
                "pixels",
                *flags(LOCAL | options),
            ],
            env=env,
            check=True,
        )
        assert "<style>:root" in Path(command, "report.html").read_text()
