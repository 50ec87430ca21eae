"""The routes of a line: for programs, and for the operator's page."""

import asyncio
import io
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import pandas as pd
from anyio import CapacityLimiter, to_thread
from fastapi import Body, Depends, FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from raysgl.data.containers.base import MAX_FILE_BYTES
from raysgl.data.pixels import images
from raysgl.data.pixels.thumbnails import as_jpeg
from raysgl.data.storage import csv_files
from raysgl.errors import RaysglError
from raysgl.line.record import Filters, Mark, RecordError, Row
from raysgl.line.station import Origin, Station
from raysgl.line.versions import Versions
from raysgl.web.pages import render
from raysgl.web.serving import guarded_app

MOST_ROWS = 100_000  # in one answer of /verdicts
LONGEST_NAME = 200
UPLOAD_SECONDS = 30
REJECTS, SPANS = 12, 60  # on the page
LAST_ID = 2**63 - 1
Id = Annotated[int, Path(ge=0, le=LAST_ID)]
Coordinate = Annotated[float | None, Field(ge=0, allow_inf_nan=False)]


class Marking(BaseModel):
    mark: Mark | None
    x: Coordinate = None
    y: Coordinate = None


class NumberedMarking(Marking):
    id: int = Field(ge=0, le=LAST_ID)


@dataclass(frozen=True)
class Upload:
    picture: bytes
    origin: Origin


def create_app(station: Station, versions: Versions, token: str, *, on_loopback: bool) -> FastAPI:
    app = guarded_app(token, "serve", on_loopback=on_loopback)

    @app.exception_handler(RecordError)
    def unavailable(_: Request, error: RecordError) -> Response:
        return JSONResponse({"detail": str(error)}, 503)

    _add_inspecting(app, station)
    _add_record(app, station)
    _add_page(app, station, versions)
    return app


def _add_inspecting(app: FastAPI, station: Station) -> None:
    threads = CapacityLimiter(station.workers.capacity)  # of their own, so that the other routes always answer

    @app.post("/inspect")
    async def inspect(request: Request) -> Response:
        try:
            with station.admitted():
                upload = await asyncio.wait_for(_upload(request), UPLOAD_SECONDS)
                verdict = await to_thread.run_sync(station.inspect, upload.picture, upload.origin, limiter=threads)
        except TimeoutError:
            raise HTTPException(408, f"The picture did not arrive within {UPLOAD_SECONDS} s.") from None
        except RaysglError as error:
            station.metrics.refused.inc()
            return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})
        return JSONResponse(verdict)

    @app.get("/health")
    def health() -> Response:
        station.look_at_the_disk()
        alarms = station.alarms.current()
        is_failing = any(alarm["kind"] in ("record", "judging") for alarm in alarms)
        status = "failing" if is_failing else "alarm" if alarms else "ok"
        counts = {"verdicts": station.record.last_id(), "skipped_frames": station.metrics.skipped_frames()}
        state = {"status": status, "model": station.run.judge.model, "alarms": alarms, **counts}
        return JSONResponse(state, 503 if is_failing else 200)

    @app.get("/metrics")
    def metrics() -> Response:
        station.look_at_the_disk()
        return Response(station.metrics.text(), media_type=CONTENT_TYPE_LATEST)


async def _upload(request: Request) -> Upload:
    too_large = HTTPException(413, f"It is over {MAX_FILE_BYTES // 2**20} MiB, the limit for a file.")
    if int(request.headers.get("content-length", 0)) > MAX_FILE_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FILE_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The picture did not arrive.") from None
    picture, fields = bytes(body), dict(request.query_params)
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        picture, fields = await _from_form(request, picture, fields)
    names = {key: fields.get(key, "") for key in ("camera", "serial", "product")}
    if max(map(len, names.values())) > LONGEST_NAME:
        raise HTTPException(400, f"A camera, serial or product has at most {LONGEST_NAME} characters.")
    return Upload(picture, Origin("http", **names))


async def _from_form(request: Request, body: bytes, fields: dict[str, str]) -> tuple[bytes, dict[str, str]]:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, receive).form(max_files=1) as form:
        files = [value for value in form.values() if not isinstance(value, str)]
        texts = {key: value for key, value in form.items() if isinstance(value, str)}
        return await files[0].read() if files else b"", texts | fields


def _add_record(app: FastAPI, station: Station) -> None:
    record = station.record

    def checked(filters: Annotated[Filters, Depends()]) -> Filters:
        if not 0 <= filters.limit <= MOST_ROWS or abs(filters.before or 0) > LAST_ID:
            raise HTTPException(400, f"`limit` is at most {MOST_ROWS}. Go on with `before`, or take /verdicts.csv.")
        return filters

    def found(number: int) -> Row:
        if not (verdict := record.verdict(number)):
            raise HTTPException(404, f"There is no verdict {number}.")
        return verdict

    def marked(number: int, marking: Marking) -> Row:
        verdict, spot = found(number), (marking.x, marking.y) if marking.mark is Mark.DEFECT else (None, None)
        if spot.count(None) == 1 or (spot[0] or 0) > verdict["width"] or (spot[1] or 0) > verdict["height"]:
            raise HTTPException(400, "Give both x and y, within the picture, or neither.")
        record.mark(number, marking.mark, *spot)
        verdict = found(number)
        if marking.mark and not verdict["has_picture"]:
            return verdict | {"note": "Its picture is gone, so this mark teaches nothing."}
        if marking.mark and verdict["verdict"] == "unusable":
            return verdict | {"note": "Its picture is unusable, so this mark teaches nothing."}
        return verdict

    @app.get("/verdicts")
    def verdicts(filters: Annotated[Filters, Depends(checked)]) -> Response:
        return JSONResponse({"verdicts": record.verdicts(filters)})

    @app.get("/verdicts.csv")
    def table(filters: Annotated[Filters, Depends(checked)]) -> Response:
        return StreamingResponse(_as_csv(station, replace(filters, limit=2000)), media_type="text/csv")

    @app.get("/verdicts/{number}")
    def one(number: Id) -> Row:
        return found(number)

    @app.get("/verdicts/{number}/picture")
    def picture(number: Id, side: Annotated[int, Query(ge=16, le=4096)] = 1600) -> Response:
        try:
            image = images.decode(record.picture(number), side, station.run.judge.decoding).image
        except images.UnreadableError:
            raise HTTPException(404, "It has no picture.") from None
        image.thumbnail((side, side))
        return Response(as_jpeg(image, side, 88), 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg")

    @app.put("/verdicts/{number}/mark")
    def mark(number: Id, marking: Annotated[Marking | None, Body()] = None) -> Row:
        return marked(number, marking or Marking(mark=None))

    @app.post("/api/marks")
    def marks(markings: list[NumberedMarking]) -> list[Row]:
        return [marked(marking.id, marking) for marking in markings]


def _as_csv(station: Station, filters: Filters) -> Iterator[bytes]:
    is_first = True
    while rows := station.record.verdicts(filters):
        table = pd.DataFrame(rows, dtype=object).drop(columns="region_list")
        csv_files.write_table(table, file := io.BytesIO())
        yield file.getvalue() if is_first else file.getvalue().partition(b"\n")[2]
        filters, is_first = replace(filters, before=rows[-1]["id"]), False
    if is_first:
        yield b"id,time,verdict,model,mark\n"


def _add_page(app: FastAPI, station: Station, versions: Versions) -> None:
    record = station.record

    @app.get("/")
    def page() -> Response:
        return HTMLResponse(
            render([__package__], "page.html", name=os.path.basename(record.folder), line=record.setting("id"))
        )

    @app.get("/api/state")
    def state(step: Annotated[int, Query(ge=1, le=1440)] = 1) -> dict[str, Any]:
        station.look_at_the_disk()
        first_minute = (int(time.time() // 60) // step - SPANS + 1) * step
        return {
            "last": next(iter(record.verdicts(Filters(limit=1))), None),
            "rejects": record.verdicts(Filters(limit=REJECTS, flagged=True)),
            "history": {"start": first_minute, "step": step, "rows": record.counts_since(first_minute, step)},
            "alarms": station.alarms.current(),
            "marks": record.mark_counts(),
            "versions": versions.state(),
        }

    @app.post("/api/{action}")
    def change(action: Literal["learn", "switch", "back"]) -> dict[str, Any]:
        {"learn": versions.learn, "switch": versions.switch, "back": versions.go_back}[action]()
        return versions.state()
