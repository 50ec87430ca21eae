"""The manual's commands and examples, on a small folder, with small settings in place of the defaults."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from examples.drawn_parts import draw_product
from raysgl.cli.commands import raysgl as commands
from raysgl.options import Options
from tests.cleaning.drawn_boxes import as_yolo, draw_scenes
from tests.helpers import LOCAL, ROOT, TINY, dirty_folder, photo_folder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = LOCAL | TINY | {"backbone": "pixels", "population": 4, "generations": 1}
ONLY_PARSED = (
    "stl10",
    "s3://",
    "/shared",
    "ui",
    "review",
    "serve",
    "learn",
    "compare",
)  # they need a download, a cluster or a Ctrl-C: see tests/service and tests/line


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def command_lines(page):
    lines = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    return [
        shlex.split(line, comments=True)
        for line in re.findall(r"(?:^|\.venv/bin/|python -m )raysgl (.*)", lines, re.MULTILINE)
    ]


@pytest.fixture(autouse=True)
def small_world(monkeypatch):
    parse = Options.parse.__func__

    def parse_small(kind, given, stored=None):
        parse(kind, given, stored)
        return parse(kind, given | {key: value for key, value in SMALL.items() if key in kind.model_fields}, stored)

    monkeypatch.setattr(Options, "parse", classmethod(parse_small))
    dirty_folder(Path("photos"))
    draw_product(Path("parts"), 6, 1)
    for name in ("new_parts", "good_parts"):
        shutil.copytree("parts/train/good", name)
    as_yolo(Path("scenes"), draw_scenes(Path("scenes"), 6))
    photo_folder(Path("new_photos"), count=2)
    Path("decisions.csv").write_text("content,decision\n")


@pytest.mark.parametrize("page", [page for page in PAGES if command_lines(page)], ids=lambda page: page.name)
def test_commands(page):
    for config in blocks(page, "yaml"):
        Path("search.yaml").write_text(config)
    for name, *args in command_lines(page):
        context = commands.commands[name].make_context(name, list(args))
        if not any(word.startswith(ONLY_PARSED) for word in [name, *args]):
            commands.commands[name].invoke(context)
            assert context.params.get("out") is None or Path(context.params["out"]).exists()


def test_python_examples():
    names = {}
    exec("\n".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert len(names["loader"].dataset) == 73
    assert names["images"].shape[1:] == (3, 224, 224)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
