"""Promise 1: what the manual shows keeps working. An entry leaves surface.json only with a step in the changelog."""

import inspect
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import raysgl
import raysgl.tune
from raysgl.cli.commands import raysgl as commands
from raysgl.config import EVERY_COMMAND
from raysgl.detectors.registry import METHODS
from tests.helpers import ROOT

PINNED = Path(__file__).with_name("surface.json")


def arguments(function):
    """Each parameter as it is written. Those that can be given by position carry their place."""
    parameters = enumerate(inspect.signature(function).parameters.values())
    return [
        f"{p.replace(annotation=p.empty)}" + f" @{place}" * (p.kind is p.POSITIONAL_OR_KEYWORD)
        for place, p in parameters
    ]


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def surface(searched, cleaned):
    found = {"raysgl": raysgl.__all__, "raysgl.tune": raysgl.tune.__all__, "methods": list(METHODS)}
    for module in (raysgl, raysgl.tune):
        found |= {name: arguments(getattr(module, name)) for name in module.__all__}
    for name, command in commands.commands.items():
        found[f"raysgl {name}"] = [
            flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts
        ]
    models = raysgl.load(searched.out)
    for thing in (searched, cleaned, models, models["c0"]):
        found[type(thing).__name__] = public(thing)
    found["Models.score"] = arguments(models.score)
    found["moves"] = list(raysgl.quarantine(cleaned.out))
    for result in (searched, cleaned):
        command = result.summary["command"]
        found[f"{command} summary.json"] = list(result.summary)
        found |= {
            f"{command} {path.relative_to(result.out)}": list(pd.read_csv(path))
            for path in sorted(Path(result.out).rglob("*.csv"))
        }
    return found


def shown_in_the_manual(found):
    """The part of a surface whose names the manual has."""
    manual = "".join(page.read_text() for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")))
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", manual, re.DOTALL))
    words = set(re.findall(r"[\w-]+", code))
    words |= {word[2:].replace("-", "_") for word in words if word.startswith("--")}  # keywords are the flags' names
    return {key: [name for name in names if re.split("[= ]", name)[0] in words] for key, names in found.items()}


def test_the_public_surface_is_the_pinned_one(searched, cleaned):
    found, pinned = shown_in_the_manual(surface(searched, cleaned[1])), json.loads(PINNED.read_text())
    assert {key: set(names) for key, names in found.items()} == {key: set(names) for key, names in pinned.items()}
    for key in pinned:
        if key.endswith(".csv"):
            assert found[key] == pinned[key], "a new column goes last"


@pytest.mark.parametrize("options", EVERY_COMMAND, ids=lambda options: options.command)
def test_every_flag_is_a_documented_keyword(options):
    manual = getattr(raysgl, options.command).__doc__
    keys = {parameter.name for parameter in commands.commands[options.command].params} - {"as_json", "data", "out"}
    assert all(f"\n{key}: " in manual for key in keys)
    assert ">>> " in manual
