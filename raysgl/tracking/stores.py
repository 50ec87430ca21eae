"""Which store to use, and the environment that MLflow runs in."""

import os
from pathlib import Path

from raysgl.errors import RaysglError

SQLITE = "sqlite:///"
SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql", "databricks")


def resolve_uri(given: str | None) -> str:
    """An embedded store's path is made absolute. A plain path to a .db file is taken as one."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db"
    if ":" not in uri and uri.endswith((".db", ".sqlite")):
        uri = SQLITE + uri
    if uri.startswith(SQLITE):
        return SQLITE + os.path.abspath(uri.removeprefix(SQLITE))
    if uri.partition(":")[0].partition("+")[0] not in SCHEMES:
        raise RaysglError(f"MLflow cannot track to {uri}. Give http://host:port, or sqlite:///path/mlflow.db.")
    return uri


def embedded_path(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def environment() -> dict[str, str]:
    """For MLflow's processes: nothing is reported home, and raysgl is found wherever this copy is."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    inherited = {
        key: value for key, value in os.environ.items() if key not in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID")
    }
    return inherited | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "PYTHONPATH": os.pathsep.join(paths),
    }
