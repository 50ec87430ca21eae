import base64
import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import mlflow
import psutil
import pytest

import raysgl
from raysgl.errors import redact
from raysgl.workflows import logs
from tests.helpers import LOCAL, RAYSGL, TINY_SEARCH, answers, blobs, dirty_folder, free_port, wait_for
from tests.service.drivers import alive, runs_of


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


def test_the_logged_model_is_served_without_pickle(server):
    data = dirty_folder(Path("photos"))
    run_id = raysgl.clean(data, out="run", backbone="pixels", **logged(server)).summary["mlflow_run_id"]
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


def test_the_ui_shows_the_embedded_store(browser):
    raysgl.evaluate(*blobs(), out="my-first-run", methods="knn", workers=0)
    port = free_port()
    ui = psutil.Popen([*RAYSGL, "ui", "--port", str(port)], stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        family, page = ui.children(recursive=True), browser.new_page(viewport={"width": 1500, "height": 900})
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_role("link", name="raysgl").first.click()
        page.wait_for_url("**/overview*")
        page.get_by_text("Model training").click()
        assert page.get_by_role("link", name="my-first-run").first.inner_text() == "my-first-run"
    finally:
        ui.terminate()
        ui.wait(30)
    assert not alive(family)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cr3t@db/x",
        "s3://key:a/s3cr3t+b@bucket/x",
        "http://me:p@s3cr3t@host",
        "https://host/x?a=1&X-Amz-Signature=s3cr3t",
    ],
)
def test_secrets_are_hidden(url):
    assert "s3cr3t" not in redact(f"Cannot open {url}: no") + str(raysgl.RaysglError(url))
    assert redact(url).startswith(url.partition(":")[0])
