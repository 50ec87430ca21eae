"""A served review, and pages on it."""

import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.helpers import RAYSGL


@pytest.fixture
def reviewed(cleaned):
    """Whatever makes the folder `run`. A module may have its own."""
    return cleaned


@pytest.fixture
def review_server(reviewed):
    with subprocess.Popen([*RAYSGL, "review", "run"], stdout=subprocess.PIPE, text=True) as process:
        process.link = re.search(r"http\S+", process.stdout.readline())[0]
        yield process
        process.kill()


@pytest.fixture
def open_page(browser, review_server):
    context, problems = browser.new_context(viewport={"width": 1300, "height": 900}), []

    def opened(view=""):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(review_server.link + view)
        page.locator(".card, .tile").first.wait_for()
        return page

    yield opened
    context.close()
    assert not problems


def on_disk():
    if not Path("run/decisions.csv").exists():
        return {}
    rows = pd.read_csv("run/decisions.csv", keep_default_na=False).query("decision != ''")
    return {row.path: f"{row.decision} {row.to}".strip() for row in rows.itertuples()}


def press(page, *keys, decided):
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#decided")).to_have_text(f"{decided} decided")
