"""The page's files, and the JSON calls that it makes: POST /api/NAME with the task in the body."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import STORED, LabelChanged, LabelStore, user_name
from machop_pipeline.web.desk import Desk, Json, Shelf
from machop_pipeline.web.guard import guarded
from machop_pipeline.web.leases import Leases
from machop_pipeline.web.snapshot import Pipeline

log = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
SHARED_STYLES = Path(__file__).parents[1] / "reporting" / "templates" / "report.css"
Side = Literal["left", "right"]
Label = Literal[1, 0, -1]
Count = Annotated[int, Field(ge=0, le=2**31)]


class Pair(BaseModel):
    left_id: str = Field(min_length=1)
    right_id: str = Field(min_length=1)
    left_hash: str | None = None
    right_hash: str | None = None


class Calls:
    """Each public method is a call."""

    def __init__(self, pipeline: Pipeline, store: LabelStore, dagster_url: str | None) -> None:
        self._pipeline, self._store, self._dagster_url = pipeline, store, dagster_url
        self._desks: dict[str, Desk] = {}
        self._leases: dict[str, Leases] = {}

    def project(self) -> Json:
        return {"tasks": self._pipeline.tasks(), "dagster": self._dagster_url, "user": user_name()}

    def state(self, task: str) -> Json:
        health, snapshot = asdict(self._pipeline.health(task)), self._pipeline.snapshot(task)
        if snapshot is None:
            return {"health": health, "version": None}
        desk, sides = self._desk(task), snapshot.sides
        return desk.figures() | {
            "health": health,
            "version": snapshot.version,
            "sequence": desk.sequence,
            "has_model": snapshot.advice is not None,
            "relation": snapshot.relation,
            "single": sides.single,
            "names": [Path(records.name).name for records in (sides.left, sides.partner)],
        }

    def deal(
        self,
        task: str,
        client: str,
        origin: Literal["queue", "audit"],
        keep: list[str],
        count: Count,
    ) -> Json:
        desk = self._desk(task)
        pairs = desk.unanswered(origin)
        dealt = self._leases.setdefault(task, Leases()).deal(client, keep, pairs, count)
        return {"cards": desk.cards([pairs[key] for key in dealt], blind=True)}

    def label(
        self,
        task: str,
        pair: Pair,
        label: Label | None,
        origin: Literal["outside", "queue", "search", "audit"],
        author: Annotated[str, Field(max_length=100)] = "",
        chance: Annotated[float, Field(gt=0, le=1)] | None = None,
        replacing: Label | None = None,
    ) -> Json:
        """Answers once the label is on disk. Sending it twice changes nothing."""
        if task not in self._pipeline.tasks():
            raise InputError(f"The project has no task {task!r}.")
        row = pair.model_dump() | {"label": label, "origin": origin, "chance": chance}
        table = pa.Table.from_pylist([row], STORED)
        return {"changed": self._store.add(task, table, author=author.strip(), replacing=replacing)}

    def explain(self, task: str, pair: Pair) -> Json:
        return {"html": self._desk(task).explanation(pair.model_dump())}

    def records(self, task: str, side: Side, query: str) -> Json:
        return self._desk(task).records(side, query)

    def partners(self, task: str, side: Side, id: str, query: str, start: Count = 0) -> Json:
        return self._desk(task).partners(side, id, query, start)

    def disputed(self, task: str, start: Count = 0) -> Json:
        return self._desk(task).disputed(start)

    def missed(self, task: str, start: Count = 0) -> Json:
        return self._desk(task).missed(start)

    def negatives(self, task: str, start: Count = 0) -> Json:
        return self._desk(task).negatives(start)

    def earlier(self, task: str, start: Count = 0, show: str = "all", query: str = "") -> Json:
        return self._desk(task).earlier(start, show, query)

    def _desk(self, task: str) -> Desk:
        if (snapshot := self._pipeline.snapshot(task)) is None:
            raise InputError(f"{task} has not run yet.")
        change, desk = self._store.last_change(task), self._desks.get(task)
        sequence = change.sequence if change else 0
        shelf = desk.shelf if desk and desk.shelf.snapshot is snapshot else Shelf(snapshot)
        if desk is None or desk.shelf is not shelf or desk.sequence != sequence:
            desk = self._desks[task] = Desk(shelf, self._store, task, sequence)
        return desk


def labelling_app(pipeline: Pipeline, store: LabelStore, dagster_url: str | None = None) -> ASGIApp:
    calls = Calls(pipeline, store, dagster_url)
    names = (name for name in vars(Calls) if not name.startswith("_"))
    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Route("/report.css", lambda _: FileResponse(SHARED_STYLES)),
        Mount("/static", StaticFiles(directory=STATIC)),
        *(_route(name, validate_call(getattr(calls, name))) for name in names),
    ]
    return guarded(Starlette(routes=routes))


def _route(name: str, call: Callable[..., Json]) -> Route:
    async def answer(request: Request) -> JSONResponse:
        def refuse(status: int, message: Any) -> JSONResponse:
            return JSONResponse({"error": str(message)}, status)

        try:
            arguments = dict(await request.json())
        except (ValueError, TypeError):
            return refuse(400, "Send a JSON object.")
        try:
            return JSONResponse(await run_in_threadpool(lambda: call(**arguments)))
        except ValidationError as error:
            first = error.errors()[0]
            return refuse(400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
        except InputError as error:
            return refuse(409 if isinstance(error, LabelChanged) else 422, error)
        except Exception as error:
            log.exception(f"The labelling page failed at {name}.")
            return refuse(500, f"Machop failed ({error!r}). The terminal has the details.")

    return Route(f"/api/{name}", answer, methods=["POST"])
