import base64
import contextlib
import json
import os
import re
import sys
import urllib.request
from pathlib import Path

import mlflow
import psutil
import pytest

import raysgl
from raysgl.runs.tracking.process import take_helper
from raysgl.searching import logs
from tests.drivers import alive, runs_of
from tests.helpers import LOCAL, RAYSGL, TINY_SEARCH, answers, blobs, dirty_folder, free_port, wait_for


def logged(server):
    return LOCAL | {"tracking": True, "tracking_uri": server.uri}


def test_the_tree_of_runs(server):
    features, names = blobs()
    result = raysgl.search(features, [f"(é+'{name}')" for name in names], out="run", **TINY_SEARCH | logged(server))
    runs = {run.info.run_name: run for run in runs_of(server.uri)}
    parent, method, category = runs["run"], runs["adae-plus"], runs["adae-plus/(é+'c1')"]
    assert len(runs) == 1 + 4 + 4 * 3
    assert [run.data.tags["mlflow.parentRunId"] for run in (method, category)] == [
        result.summary["mlflow_run_id"],
        method.info.run_id,
    ]
    assert set(parent.data.metrics) > set(method.data.metrics) == set(category.data.metrics)
    assert method.data.metrics["auc"] == pytest.approx(result.means["auc"][0])
    assert {(run.data.params["lambda"], run.data.params["seed"]) for run in runs.values()} == {
        (str(result.knee["lambda"]), "0")
    }
    assert {(run.data.params["search"], run.data.params["epochs"]) for run in runs.values()} == {("run", "4")}
    assert parent.data.params["fingerprint"] == result.summary["data"]["fingerprint"]
    plots = {item.path for item in mlflow.MlflowClient(server.uri).list_artifacts(parent.info.run_id, "plots")}
    assert {"plots/front.png", "plots/roc.png"} <= plots


def test_many_categories_get_a_table_in_place_of_runs(server, monkeypatch):
    monkeypatch.setattr(logs, "MOST_CHILDREN", 2)
    result = raysgl.evaluate(*blobs(), out="run", methods="knn", **logged(server))
    assert sorted(run.info.run_name for run in runs_of(server.uri)) == ["knn", "run"]
    assert "metrics.csv" in [
        item.path for item in mlflow.MlflowClient(server.uri).list_artifacts(result.summary["mlflow_run_id"])
    ]


def test_a_cleaning_logs_its_counts_by_category_and_no_model(server):
    result = raysgl.clean(dirty_folder(Path("photos")), out="run", backbone="pixels", **logged(server))
    runs = {run.info.run_name: run for run in runs_of(server.uri)}
    assert {name: run.data.metrics["flagged"] for name, run in runs.items()} == {"run": 2, "cat": 1, "dog": 1, "fox": 0}
    assert runs["cat"].data.tags["mlflow.parentRunId"] == result.summary["mlflow_run_id"]
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert not runs["run"].outputs.model_outputs


def test_the_logged_model_is_served_without_pickle(server):
    data = dirty_folder(Path("photos"))
    raysgl.clean(data, out="cleaning", backbone="pixels", **LOCAL)
    result = raysgl.evaluate("cleaning/kept.csv", out="run", backbone="pixels", methods="adae-plus", **logged(server))
    run_id = result.summary["mlflow_run_id"]
    folder = Path(mlflow.MlflowClient(server.uri).download_artifacts(run_id, "model", "."))
    assert not list(folder.rglob("*.pkl"))
    port, settings = (
        free_port(),
        {"MLFLOW_TRACKING_URI": server.uri, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
    )
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        f"runs:/{run_id}/model",
        "--env-manager",
        "local",
        "--port",
        str(port),
    ]
    serving = psutil.Popen(command, env=os.environ | settings)
    try:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"))
        records = [
            {"image": base64.b64encode((data / f"cat/{name}.png").read_bytes()).decode(), "category": "cat"}
            for name in ("cat1", "really-a-dog")
        ]
        body = json.dumps({"dataframe_records": records}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )
        predictions = json.load(urllib.request.urlopen(request))["predictions"]
    finally:
        for process in [*serving.children(recursive=True), serving]:
            process.kill()
    assert [(row["outlier"], row["suggested_category"]) for row in predictions] == [(0, ""), (1, "dog")]


@contextlib.contextmanager
def ui_page(browser, *options):
    with open("ui.log", "w") as log:
        ui = psutil.Popen([*RAYSGL, "ui", "--port", str(free_port()), *options], stderr=log)
    try:
        link = wait_for(lambda: re.search(r"Open (\S+)\n", Path("ui.log").read_text()))[1]
        family, page = ui.children(recursive=True), browser.new_page(viewport={"width": 1900, "height": 900})
        page.goto(link)
        yield page
        page.close()
    finally:
        ui.terminate()
        ui.wait(30)
    assert not alive(family)


def rows_of(page, first):
    page.get_by_role("link", name=first, exact=True).first.wait_for()
    cells = page.eval_on_selector_all(
        ".ag-row", "rows => rows.map(row => [row.getAttribute('row-index'), row.innerText])"
    )
    return [
        " ".join(text for place, text in cells if place == index).split()
        for index in sorted({place for place, _ in cells})
    ]


def test_the_ui_compares_truly_after_the_project_is_renamed(browser, monkeypatch):
    Path("project").mkdir()
    options = {"methods": "knn,mahalanobis", "workers": 0, "quiet": True}
    with monkeypatch.context() as patch:
        patch.chdir("project")
        raysgl.evaluate(*blobs(), out="second", **options)
        results = [
            raysgl.evaluate(*blobs(apart=0.06 + 0.04 * n), out=name, overwrite=True, **options)
            for n, name in enumerate(["first", "second"])
        ]
    os.rename("project", "renamed")
    monkeypatch.chdir("renamed")

    with ui_page(browser) as page:
        rows = rows_of(page, "first")
        assert [("second" in row, "first" in row) for row in rows] == [(True, False), (False, True)]
        assert all({"array", "model"} <= set(row) for row in rows)
        page.screenshot(path="runs.png")
        run = page.url.partition("?")[0] + f"/{results[0].summary['mlflow_run_id']}"
        page.goto(f"{run}/artifacts/summary.json")
        page.get_by_text(f'"{results[0].summary["mlflow_run_id"]}"').wait_for()
        page.goto(run.partition("/runs")[0] + "/models?workflowType=machine_learning")
        page.get_by_role("link", name="first", exact=True).wait_for()
    with ui_page(browser, "--method", "mahalanobis") as page:
        rows = rows_of(page, "first")
        page.screenshot(path="method.png")
        areas = {
            name: result.summary["means"]["mahalanobis"]["auc"]
            for name, result in zip(["first", "second"], results, strict=True)
        }
        assert len(rows) == 2
        for name, area in areas.items():
            (row,) = [row for row in rows if name in row]
            assert any(word.startswith(str(area)[:4]) for word in row), row


@pytest.mark.slow
def test_a_failed_upload_leaves_a_finished_run(capsys):
    Path("mlartifacts").touch()
    raysgl.evaluate(*blobs(), out="run", methods="knn", workers=0)
    assert "not all are logged" in capsys.readouterr().err
    assert {run.info.status for run in runs_of("sqlite:///" + os.path.abspath("mlflow.db"))} == {"FINISHED"}


@pytest.mark.slow
def test_a_store_that_needs_a_missing_plugin_does_not_stop_the_command(capsys):
    result = raysgl.evaluate(*blobs(), methods="knn", workers=0, tracking_uri="plugin://somewhere")
    assert len(result.metrics) == 3
    assert "not all are logged to plugin://somewhere" in capsys.readouterr().err


def test_a_refused_clean_leaves_no_helper_and_no_store():
    before = set(psutil.Process().children())
    with pytest.raises(raysgl.RaysglError, match="nowhere"):
        raysgl.clean("nowhere", out="run")
    assert set(psutil.Process().children()) <= before
    assert not Path("mlflow.db").exists()


def test_a_helper_that_is_told_of_no_run_ends_quietly():
    with take_helper() as helper:
        answer, _ = helper.communicate(timeout=120)
    assert (answer, helper.returncode) == ("", 0)
