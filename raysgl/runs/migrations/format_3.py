"""From format 3, whose model of a product had one member, and knew nothing of what a usable picture is like."""

import json
import posixpath
from typing import Any

import numpy as np
import safetensors.numpy

from raysgl.runs.files import INDEX, MARKER, SUMMARY, Folder
from raysgl.sampling import digest

# Of the limits in `usability.Measures`, only that of the contrast can be set without the training pictures.
LEAST = np.array([0, 0, 0, 2, 0, -1, 0, 0], np.float32)


def upgrade(run: Folder) -> None:
    marker = run.read_if_format(MARKER, 3)
    if marker:
        run.write_json(MARKER, marker | {"format": 4})
    if summary := run.read_if_format(SUMMARY, 3):
        if summary["config"].get("task") == "defects":
            summary["point"]["backbone"] = summary["config"]["backbone"]
            summary["point"]["members"] = [dict(summary["point"])]
        if summary["command"] == "clean":
            summary["data"]["may_lack_splits"] = True  # those that a data.yaml gives were not read
        run.write_json(SUMMARY, summary | {"format": 4})
    if index := run.read_if_format(INDEX, 3):
        index |= {"format": 4, "name": "", "members": [], "region": None, "min_area": 0, "picture_size": None}
        if index["task"] == "defects":
            identity = marker.get("id") or digest(index["categories"])  # MLflow's copy has no marker
            index |= {"name": f"{posixpath.basename(run.location)}-{identity[:8]}", "members": [index["backbone"]]}
            for file in (entry["file"] for saved in index["categories"].values() for entry in saved.values()):
                if run.exists(name := f"models/{file}"):  # and only the served method's models
                    run.write(name, _upgraded_model(run.read(name), index["width"]))
        run.write_json(INDEX, index, indent=None)


def _upgraded_model(data: bytes, width: int) -> bytes:
    tensors = safetensors.numpy.load(data)
    length = int.from_bytes(data[:8], "little")
    header = json.loads(json.loads(data[8 : 8 + length])["__metadata__"]["raysgl"])

    def tensor(name: str, array: np.ndarray) -> dict[str, str]:
        tensors[name] = array
        return {"tensor": name}

    state: dict[str, Any] = header["state"]
    fields = {"patches": state.pop("patches_"), "layout": state.pop("layout_"), "layout_drift": 0}
    usual = {"least": tensor("least", LEAST), "references": tensor("references", np.zeros((1, width), np.float32))}
    state |= {
        "members_": [{"part": "Member", "fields": fields}],
        "member_weights_": tensor("member_weights_", np.ones(1)),
        "classifier_": tensor("classifier_", np.empty(0, np.float32)),
        "defect_scores_": tensor("defect_scores_", np.empty(0)),
        "usual_": {"part": "Usual", "fields": usual | {"farthest": 4.0}},  # no mean token is so far from zero
    }
    del state["left_out_"]
    header["parameters"] = {"worst_patches": 5}
    return safetensors.numpy.save(tensors, metadata={"raysgl": json.dumps(header)})
