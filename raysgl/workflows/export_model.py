"""`export-model`: one ONNX file that needs no raysgl."""

from raysgl.options import Options
from raysgl.scoring.onnx import to_onnx
from raysgl.storage import files
from raysgl.urls import shown_url
from raysgl.workflows.features import check_output_file
from raysgl.workflows.models import load


def export_model(run: str, out: str, method: str | None, threshold: float | None) -> str:
    options = Options.parse("score", {"method": method, "threshold": threshold})
    check_output_file(out)
    graph = to_onnx(load(run, method=options.method), options.flagging_threshold)
    with files.writing(out) as file:
        file.write(graph)
    return shown_url(out)
