"""Commands, kills and the user's own changes, in any order."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import raysgl
from tests.helpers import LOCAL, photo_folder, picture, save

OPTIONS = LOCAL | {"backbone": "pixels"}
INTERESTING = ["cat/dog.png", "cat/cat0.png", "cat/twin.png", "dog/cat0.png", "dog/junk.png", "dog/link.png"]
names = st.sampled_from(INTERESTING)


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_after(steps):
    """At one of the calls that change the disk."""

    def counting(function):
        def counted(*args, **keywords):
            nonlocal steps
            if (steps := steps - 1) < 0:
                raise Killed
            return function(*args, **keywords)

        return counted

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for name in ("rename", "replace", "symlink", "unlink", "rmdir"):
            patch.setattr(os, name, counting(getattr(os, name)))
        yield


def pictures_in(folder):
    return {hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.rglob("*.png") if path.is_file()}


class Project(RuleBasedStateMachine):
    template = None

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()) / "project"
        shutil.copytree(self.template, self.root, symlinks=True)
        self.owned = pictures_in(self.root)
        self.renames = 0

    def teardown(self):
        """Whatever was moved can be put back, once the user has freed the names."""
        for _ in range(2):
            moves = raysgl.restore(self.root / "run")
            for path in moves["path"][moves["status"] == "left: another file has its name"]:
                self.rename(path)
        assert pictures_in(self.data) == self.owned
        shutil.rmtree(self.root.parent)

    @property
    def data(self):
        return self.root / "photos"

    @invariant()
    def no_picture_is_lost(self):
        assert pictures_in(self.root) == self.owned

    @rule()
    def clean(self):
        raysgl.clean(self.data, out=self.root / "run", **OPTIONS)

    @rule(path=names, choice=st.sampled_from(["keep,", "reject,", "refile,cat", "refile,dog"]))
    def decide(self, path, choice):
        (file := self.root / "decisions.csv").write_text(f"path,decision,to\n{path},{choice}\n")
        self.apply(False, False, 1000, decisions=file)

    @rule(refile=st.booleans(), duplicates=st.booleans(), steps=st.sampled_from([1000, 1000, *range(14)]))
    def apply(self, refile, duplicates, steps, **options):
        readable = [path for path in self.data.rglob("*.png") if path.is_file()]
        moves = None
        options |= {"apply": True, "refile": refile, "duplicates": duplicates}
        with killed_after(steps):
            try:
                moves = raysgl.quarantine(self.root / "run", **options)
            except raysgl.RaysglError as refusal:
                assert "has changed since the run" in str(refusal)
                self.clean()
                moves = raysgl.quarantine(self.root / "run", **options)
        if moves is None:
            return
        for copy in moves["to"][(moves["reason"] == "a copy") & (moves["status"] == "moved")]:
            assert not os.path.isfile(copy) or hashlib.sha256(Path(copy).read_bytes()).hexdigest() in pictures_in(
                self.data
            )
        if "restored" not in set(moves["status"]):
            assert [path for path in readable if path.is_symlink() and not path.is_file()] == []

    @rule(steps=st.sampled_from([1000, *range(14)]))
    def restore(self, steps):
        with killed_after(steps):
            raysgl.restore(self.root / "run")

    @rule(path=names)
    def rename(self, path):
        self.renames += 1
        if os.path.lexists(self.data / path):
            (self.data / path).rename((self.data / path).with_stem(f"renamed{self.renames}"))

    @rule(path=names)
    def delete(self, path):
        (self.data / path).unlink(missing_ok=True)
        self.owned = pictures_in(self.root)

    @rule(path=names, other=names)
    def link(self, path, other):
        if not os.path.lexists(self.data / path) and (self.data / other).is_file():
            (self.data / path).symlink_to(f"../{other}")

    @rule()
    def rename_the_project(self):
        self.renames += 1
        self.root = self.root.rename(self.root.with_name(f"project{self.renames}"))


@pytest.mark.parametrize("examples", [8, pytest.param(60, marks=pytest.mark.slow)])
def test_no_order_loses_a_picture(examples):
    data = photo_folder(Path("template/photos"), ("cat", "dog"), 12)
    save(picture(1, 99), data / "cat/dog.png")
    save(picture(7, 0), data / "dog/junk.png")
    for name in ("cat/twin.png", "dog/cat0.png"):
        shutil.copy(data / "cat/cat0.png", data / name)
    (data / "dog/link.png").symlink_to("dog1.png")
    raysgl.clean(data, out="template/run", **OPTIONS)
    Project.template = Path("template").absolute()
    run_state_machine_as_test(Project, settings=settings(max_examples=examples, stateful_step_count=12))
