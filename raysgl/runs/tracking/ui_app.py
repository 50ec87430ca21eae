"""MLflow's server, with one more page, which opens a table of runs.

MLflow applies a shared view once, and forgets its columns at a reload. It remembers those in the browser's storage,
so this page puts them there, and goes on to the table.
"""

import json
from typing import Any
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

from raysgl.runs.tracking.views import OPENING_PAGE, runs_view


def create_app() -> Any:
    from mlflow.server.fastapi_app import app

    app.router.routes.insert(0, Route(OPENING_PAGE, _opening_page))
    return app


def _opening_page(request: Request) -> HTMLResponse:
    experiment, view = request.query_params.get("experiment", "0"), runs_view(request.query_params.get("method"))
    key = f"MLflowLocalStorage-1.1-ExperimentPage-{json.dumps([experiment])}-ReactComponentState"
    filters = {name: str(value).lower() if value is False else value for name, value in view.items()}
    del filters["selectedColumns"]
    query = urlencode({"workflowType": "machine_learning"} | filters, quote_via=quote)
    given = json.dumps([key, view, f"/#/experiments/{quote(experiment)}/runs?{query}"]).replace("<", "\\u003c")
    return HTMLResponse(
        f"""<!doctype html><script>
        const [key, view, table] = {given};
        localStorage.setItem(key, JSON.stringify({{ ...JSON.parse(localStorage.getItem(key)), ...view }}));
        location.replace(table);
        </script>"""
    )
