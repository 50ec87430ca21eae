"""The routes of the review page, and serving them."""

import contextlib
import os
import re
import secrets
import sys
import threading
import webbrowser
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from fastapi import FastAPI, HTTPException, Query, Response
from fastapi.responses import HTMLResponse

from raysgl.cleaning.cleaned import Choices
from raysgl.cleaning.export import export
from raysgl.cleaning.quarantine import quarantine, restore
from raysgl.cleaning.review.catalogue import View
from raysgl.cleaning.review.page import review_page
from raysgl.cleaning.review.plan import describe_plan
from raysgl.cleaning.review.standing import Json
from raysgl.cleaning.review.state import Change, History, RefusedError, Review
from raysgl.data.backbone import decoding_of
from raysgl.data.sources import Source
from raysgl.errors import RaysglError
from raysgl.web.serving import guarded_app, link_to, listen, run_app

BATCH = 24  # cards that a queue sends at a time
IDLE_SECONDS = 2.0  # after the last decision, the run's tables are written
MOST_TO_REWRITE = 20_000  # images; a larger run's tables are written when the server stops


@dataclass
class Asked:
    """Every request has the plan's rules, and the ids of the cards whose standing the page wants."""

    refile: bool = False
    kinds: list[str] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)

    @property
    def choices(self) -> Choices:
        return Choices(refile=self.refile, kinds=self.kinds)


@dataclass
class QueueRequest(Asked):
    view: View = field(default_factory=View)
    like: int | None = None
    seen: list[int] = field(default_factory=list)


@dataclass
class Changes(Asked):
    changes: list[Change] = field(default_factory=list)


@dataclass(kw_only=True)
class ActionRequest(Asked):
    plan: str
    to: str = ""


class SharedReview:
    """One request at a time has the review."""

    def __init__(self, location: str, data: Source | None = None) -> None:
        self._review = Review(location, data)
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self.name: str = self._review.cleaned.summary["data"]["name"]
        self.history: History = {}

    @contextlib.contextmanager
    def opened(self) -> Iterator[Review]:
        with self._lock:
            if self._review.is_stale():
                self._review = Review(self._review.location, self._review.data)
            yield self._review

    def write_tables_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
        if len(self._review.catalogue.items) <= MOST_TO_REWRITE:
            self._timer = threading.Timer(IDLE_SECONDS, self.write_tables)
            self._timer.daemon = True
            self._timer.start()

    def write_tables(self) -> None:
        with (
            contextlib.suppress(RaysglError),
            self.opened() as review,
        ):  # a command that holds the run writes them itself
            if review.has_unwritten_tables:
                review.write_tables()


def create_app(shared: SharedReview, token: str) -> FastAPI:
    app = guarded_app(token, "review")
    _add_looking(app, shared)
    _add_changing(app, shared)
    return app


def _add_looking(app: FastAPI, shared: SharedReview) -> None:
    @app.get("/")
    def page() -> Response:
        return HTMLResponse(review_page(shared.name, None))

    @app.get("/api/overview")
    def overview() -> Json:
        with shared.opened() as review:
            return review.overview()

    @app.post("/api/state")
    def state(request: Asked) -> Json:
        with shared.opened() as review:
            return _state(review, request)

    @app.post("/api/queue")
    def queue(request: QueueRequest) -> Json:
        with shared.opened() as review:
            kind, like, seen = request.view.kind, request.like, request.seen
            ids = review.queue(request.view, seen) if like is None else review.similar(_checked(review, like), seen)
            entries = [{"id": item, "members": review.catalogue.members(item, kind)} for item in ids[:BATCH].tolist()]
            shown = [*request.ids, *(member for entry in entries for member in entry["members"])]
            return {"entries": entries, "later": len(ids[BATCH:]), "cards": review.cards(shown, request.choices)}

    @app.post("/api/boxes/{item}")
    def boxes(item: int, request: Asked) -> list[Json]:
        with shared.opened() as review:
            return review.cards(review.catalogue.boxes_beside(_checked(review, item)), request.choices)

    @app.get("/api/typical")
    def typical(category: str) -> list[Json]:
        with shared.opened() as review:
            return review.catalogue.cards(review.catalogue.typical(category))

    @app.get("/image/{item}")
    def picture(item: int, side: Annotated[int, Query(ge=16, le=4096)] = 2048, whole: bool = False) -> Response:
        with shared.opened() as review:
            location = review.location_of(_checked(review, item))
            decoding = decoding_of(review.cleaned.summary["backbone"])
            subject = review.catalogue.subject(item, location, whole=whole) if location else None
        data = subject.thumbnail(side, decoding) if subject else b""
        if not (data := data or (b"" if whole else review.stored_thumbnail(item))):
            raise HTTPException(404, "It has no picture.")
        return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


def _add_changing(app: FastAPI, shared: SharedReview) -> None:
    @app.post("/api/decisions")
    def decide(body: Changes) -> Json:
        try:
            with shared.opened() as review:
                overruled = review.change(body.changes, shared.history)
                shared.write_tables_soon()
                return _state(review, body) | {"overruled": overruled}
        except RefusedError:
            raise
        except RaysglError as error:
            raise HTTPException(503, _for_the_page(error)) from error

    @app.post("/api/plan")
    def plan(request: Asked) -> Json:
        with shared.opened() as review:
            return describe_plan(review.cleaned, review.decided, request.choices)

    @app.post("/api/actions/{action}")
    def act(action: Literal["apply", "export", "restore"], request: ActionRequest) -> Json:
        choices = replace(request.choices, plan=request.plan)
        with shared.opened() as review:
            if action == "export":
                return _export(review, request.to, choices)
            run = review.location
            moves = restore(run) if action == "restore" else quarantine(run, choices, apply=True, to=None)
        counts = ", ".join(f"{count} {status}" for status, count in moves["status"].value_counts().items())
        left = moves[moves["status"].str.startswith(("left", "gone"))][:50]
        return {
            "message": f"Files: {counts or 'none to move'}.",
            "problems": (left["path"] + ": " + left["status"]).tolist(),
        }


def _export(review: Review, to: str, choices: Choices) -> Json:
    folder = os.path.expanduser(to.strip())
    if not folder or (os.path.isdir(folder) and os.listdir(folder)):
        raise RaysglError(f"An export never overwrites. Name a new or empty folder in place of {folder!r}.")
    try:
        result = export(review.location, folder, choices, review.data, copy=True, quiet=True)
    except RaysglError as error:
        raise RaysglError(_for_the_page(error)) from error
    left_out = [*result.skipped.to_numpy()[:50], *result.unused.to_numpy()[:10]]
    return {"message": repr(result), "problems": [*result.summary["remarks"], *(": ".join(row) for row in left_out)]}


def _for_the_page(error: RaysglError) -> str:
    """Without a remedy that names a flag, since the page has none."""
    return re.sub(r"(?<=\.) [^.]*--(out|to)\b[^.]*\.$", "", str(error))


def _state(review: Review, request: Asked) -> Json:
    standings = review.standings(request.ids, request.choices)
    return review.catalogue.progress() | {"standings": standings, "version": review.version}


def _checked(review: Review, item: int) -> int:
    if item not in review.catalogue.items.index:
        raise HTTPException(404, "The run has no such image.")
    return item


def serve(run: str, port: int, data: Source | None = None) -> None:
    shared, token = SharedReview(run, data), secrets.token_urlsafe(24)
    listener = listen("127.0.0.1", port)
    link = link_to(listener, token)
    print(f"Review at {link}\nCtrl-C stops it. Every decision is saved as you make it.", flush=True)
    if sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ:
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
    try:
        with listener:
            run_app(create_app(shared, token), listener)
    finally:
        shared.write_tables()
