"""Which store to use, and the environment that MLflow runs in."""

import contextlib
import os
import sqlite3
from pathlib import Path

from raysgl.errors import RaysglError

SQLITE = "sqlite:///"
ARTIFACTS = "mlartifacts"  # beside an embedded store
_LOCATIONS = {"experiments": "artifact_location", "runs": "artifact_uri", "logged_models": "artifact_location"}


def resolve_uri(given: str | None) -> str:
    """An embedded store's path is made absolute. A plain path to a .db file is taken as one."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db"
    if ":" not in os.path.splitdrive(uri)[1] and uri.endswith((".db", ".sqlite")):
        uri = SQLITE + uri
    if uri.startswith(SQLITE):
        return SQLITE + os.path.abspath(uri.removeprefix(SQLITE))
    if uri.startswith("file:") or ("://" not in uri and not uri.startswith("databricks")):  # others may be a plugin's
        raise RaysglError(f"MLflow cannot track to {uri}. Give http://host:port, or sqlite:///path/mlflow.db.")
    return uri


def embedded_path(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def follow_artifacts(store: Path) -> None:
    """MLflow stores absolute paths. If the project's folder was renamed or copied, point them at its own artifacts."""
    here = (store.parent / ARTIFACTS).as_uri()
    if not (store.parent / ARTIFACTS).is_dir():
        return
    with contextlib.closing(sqlite3.connect(store, timeout=60)) as database, database:
        query = f"SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%/{ARTIFACTS}'"
        for (old,) in database.execute(query).fetchall():
            for table, column in _LOCATIONS.items() if old != here else ():
                moved = f"?1 || substr({column}, length(?2) + 1)"
                change = f"UPDATE {table} SET {column} = {moved} WHERE instr({column}, ?2) = 1"
                database.execute(change, (here, old))


def environment() -> dict[str, str]:
    """For MLflow's processes: nothing is reported home, and raysgl is found wherever this copy is."""
    paths = [str(Path(__file__).parents[3]), *filter(None, [os.environ.get("PYTHONPATH")])]
    inherited = {
        key: value for key, value in os.environ.items() if key not in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID")
    }
    return inherited | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "PYTHONPATH": os.pathsep.join(paths),
    }
