import base64
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest

import raysgl
from raysgl.runs.tracking.process import take_helper
from raysgl.searching import logs
from raysgl.searching.results import describe_member
from tests.drivers import alive, runs_of
from tests.helpers import (
    LOCAL,
    RAYSGL,
    ROOT,
    SMALL_PARTS,
    TINY_SEARCH,
    answers,
    blobs,
    dirty_folder,
    free_port,
    wait_for,
)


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
    assert {(run.data.params["search"], run.data.params["seed"]) for run in runs.values()} == {("run", "0")}
    assert parent.data.params["fingerprint"] == result.summary["data"]["fingerprint"]
    plots = {item.path for item in mlflow.MlflowClient(server.uri).list_artifacts(parent.info.run_id, "plots")}
    assert {"plots/front.png", "plots/roc.png"} <= plots


def assert_held_to_the_run(uri, out):
    """Every logged value is one that the RUN folder, or a model in it, has."""
    summary = json.loads(Path(out, "summary.json").read_text())
    metrics, front = (
        pd.read_csv(f"{out}/metrics.csv").set_index(["method", "category"]),
        pd.read_csv(f"{out}/front.csv"),
    )
    weights = {f"weight_{name}": weight for name, weight in summary["ensemble"].items()}
    about = {"search": out, "data": summary["data"]["name"], "fingerprint": summary["data"]["fingerprint"]}
    about |= summary["config"] | {"command": "search", "images": summary["data"]["images"], **weights}
    for run in runs_of(uri, out):
        method, category = run.data.params["method"], run.data.params.get("category")
        models = raysgl.load(out, method=method)
        params, figures = about | {"method": method, "category": category}, summary["means"][method]
        params |= {"features": models.index.width} | {key: summary["point"].get(key) for key in ("layers", "size")}
        if run.data.tags["level"] == "run":
            params |= summary["point"] | summary["knee"]
            knee = front[front["knee"] == 1].iloc[0]
            figures = figures | {
                "knee_lambda": knee["lambda"],
                "knee_mu": knee["mu"],
                "hypervolume": summary["hypervolume"][-1],
            }
            figures |= {f"auc_{name}": means["auc"] for name, means in summary["means"].items()}
            figures |= {key: summary[key] for key in ("seconds_a_picture", "model_bytes")}
            params["ensemble"] = " + ".join(
                describe_member(one["backbone"], one["size"], one["layers"])
                for one in summary["point"].get("members", ())
            )
            params["search_categories"] = list(models)  # so few that all validate
            assert {"lambda", "mu", "hidden", *weights} <= set(run.data.params)
        else:
            detector = models[category or next(iter(models))].detector
            own = (detector.members_[0].patches if "members" in summary["point"] else detector).get_params(deep=False)
            params |= own | {"lambda": own.get("lam"), "rounds": own.get("n_rounds")}
            figures = metrics.loc[method, category].to_dict() if category else figures
        assert run.data.params == {key: str(params[key]) for key in run.data.params}
        assert run.data.metrics == pytest.approx({key: figures[key] for key in run.data.metrics})
        assert "auc" in run.data.metrics
    (model,) = mlflow.MlflowClient(uri).search_logged_models(
        [run.info.experiment_id], f"source_run_id = '{summary['mlflow_run_id']}'"
    )
    assert model.name == f"{out}-{summary['method']}"
    assert {metric.key for metric in model.metrics} >= {"auc", "model_bytes", "seconds_a_picture"}


def test_every_logged_value_is_true_and_a_deleted_run_comes_back_whole(server):
    options = (
        TINY_SEARCH | {"methods": "ensemble,adae-oe,adae,knn", "pick": "accurate", "hidden": None} | logged(server)
    )
    first = raysgl.search(*blobs(apart=0.2), out="true", **options)
    mlflow.MlflowClient(server.uri).delete_run(first.summary["mlflow_run_id"])
    parent = raysgl.search(*blobs(apart=0.2), out="true", false_alarms=0.3, **options).summary["mlflow_run_id"]
    assert sum(run.data.tags.get("mlflow.parentRunId") == parent for run in runs_of(server.uri, "true")) == 4
    assert pd.read_csv("true/tables/worst.csv")["auc"].is_monotonic_increasing
    assert_held_to_the_run(server.uri, "true")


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

    shutil.rmtree("photos/fox")
    result = raysgl.clean("photos", out="run", **logged(server))
    runs = {run.info.run_name: run.data for run in runs_of(server.uri)}
    assert set(runs) == {"run", "cat", "dog"}
    assert (runs["run"].metrics["images"], runs["run"].tags["fingerprint"]) == (
        50,
        result.summary["data"]["fingerprint"],
    )
    assert not {"images", "fingerprint"} & set(runs["run"].params)


def test_the_logged_model_judges_categories_without_pickle(server):
    data = dirty_folder(Path("photos"))
    raysgl.clean(data, out="cleaning", backbone="pixels", **LOCAL)
    result = raysgl.evaluate("cleaning/kept.csv", out="run", backbone="pixels", methods="adae-plus", **logged(server))
    folder = Path(mlflow.MlflowClient(server.uri).download_artifacts(result.summary["mlflow_run_id"], "model", "."))
    assert not list(folder.rglob("*.pkl"))
    files = [base64.b64encode((data / f"cat/{name}.png").read_bytes()).decode() for name in ("cat1", "really-a-dog")]
    verdicts = mlflow.pyfunc.load_model(folder).predict(pd.DataFrame({"image": files, "category": "cat"}))
    assert verdicts[["outlier", "suggested_category"]].to_numpy().tolist() == [[0, ""], [1, "dog"]]


def test_the_manuals_three_ways_of_serving_agree(server, parts, inspected):
    shutil.copytree(inspected.out, "parts")
    run_id = raysgl.search(parts, out="parts", **logged(server)).summary["mlflow_run_id"]
    assert_held_to_the_run(server.uri, "parts")
    shutil.copytree("parts", "runs/parts")
    raysgl.export_model("runs/parts", out="parts.onnx")
    port = str(free_port())
    settings = {"MLFLOW_TRACKING_URI": server.uri, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["mlflow", "models", "serve", "-m", f"runs:/{run_id}/model", "--env-manager", "local", "--port", port]
    serving = psutil.Popen(command, env=os.environ | settings)
    try:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"))
        examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
        assert len(examples) == 3
        for name, is_flawed in {"good": False, "stain": True}.items():
            shutil.copy(parts / f"test/{name}/000.jpg", "part.jpg")
            results = [{} for _ in examples]
            for example, names in zip(examples, results, strict=True):
                exec(example.replace("5001", port), names)
                assert bool(names["flagged"]) == is_flawed
                np.testing.assert_allclose(np.asarray(names["heatmap"], int), results[0]["heatmap"], atol=4)
    finally:
        for process in [*serving.children(recursive=True), serving]:
            process.kill()


@pytest.mark.slow
def test_the_logged_model_carries_its_backbone(server, parts, need_backbone):
    need_backbone("dinov2-small")
    options = SMALL_PARTS | {"backbone": "dinov2-small", "sizes": 112, "methods": "ensemble"}
    run_id = raysgl.search(parts, out="run", **options, **logged(server)).summary["mlflow_run_id"]
    picture = parts / "test/stain/000.jpg"
    script = f"""
import base64, mlflow, pandas
images = [base64.b64encode(data).decode() for data in (open({str(picture)!r}, "rb").read(), b"torn")]
answer = mlflow.pyfunc.load_model("runs:/{run_id}/model").predict(pandas.DataFrame({{"image": images}}))
print(answer["score"][0], answer["verdict"][1])
"""
    without_models = os.environ | {"HF_HOME": str(Path("empty").absolute()), "MLFLOW_TRACKING_URI": server.uri}
    score, verdict = subprocess.check_output([sys.executable, "-c", script], env=without_models, text=True).split()[-2:]
    assert (float(score), verdict) == (pytest.approx(raysgl.load("run").score(picture)["score"][0]), "unusable")


@contextlib.contextmanager
def ui_page(browser, *options):
    with open("ui.log", "w") as log:
        ui = psutil.Popen([*RAYSGL, "ui", "--port", str(free_port()), *options], stderr=log)
    try:
        link = wait_for(lambda: re.search(r"Open (\S+)\n", Path("ui.log").read_text()))[1]
        family, page = ui.children(recursive=True), browser.new_page(viewport={"width": 2400, "height": 900})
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
        page.reload()
        assert all(any(re.fullmatch(r"0\.\d+…?", word) for word in row) for row in rows_of(page, "first")), "No AUC"
        for column in ("recall_at_threshold", "false_alarms", "seconds_a_picture", "model_bytes"):
            page.locator(".ag-header-cell", has_text=column).wait_for()
        page.screenshot(path="runs.png")
        run = page.url.partition("?")[0] + f"/{results[0].summary['mlflow_run_id']}"
        page.goto(f"{run}/artifacts/summary.json")
        page.get_by_text(f'"{results[0].summary["mlflow_run_id"]}"').wait_for()
        page.goto(run.partition("/runs")[0] + "/models?workflowType=machine_learning")
        page.get_by_role("link", name="first-knn", exact=True).wait_for()
    with ui_page(browser, "--method", "Mahalanobis") as page:
        rows_of(page, "first")
        page.reload()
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


def test_the_ui_names_an_unknown_method(server):
    raysgl.evaluate(*blobs(), out="run", methods="knn", **logged(server))
    with pytest.raises(raysgl.RaysglError, match="Did you mean 'knn'"):
        raysgl.ui(tracking_uri=server.uri, method="kn")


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
