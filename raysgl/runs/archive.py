"""Tables and a JSON record as one zip file of a run's, which is how its evidence is stored."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import pandas as pd

from raysgl.data.storage.files import reaching
from raysgl.errors import check_format
from raysgl.runs.files import Folder


def write_archive(run: Folder, name: str, about: Mapping[str, Any], **tables: pd.DataFrame) -> None:
    with run.writing(name) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("about.json", json.dumps(about))
        for title, table in tables.items():
            archive.writestr(f"{title}.parquet", table.to_parquet(index=False))


def read_archive(run: Folder, name: str, supported: int) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    with reaching(f"read {name} in {run}"), zipfile.ZipFile(io.BytesIO(run.read(name))) as archive:
        about = json.loads(archive.read("about.json"))
        check_format(f"{name} in {run}", about.get("format"), supported)
        titles = [member.removesuffix(".parquet") for member in archive.namelist() if member != "about.json"]
        return about, {title: pd.read_parquet(io.BytesIO(archive.read(f"{title}.parquet"))) for title in titles}
