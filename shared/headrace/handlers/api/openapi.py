"""The OpenAPI document of a project, with a typed operation for each of its pipelines."""

from typing import Any

import msgspec
from flask import Request, Response

from headrace.handlers.api.responses import MAX_BODY_BYTES, base_url, reply
from headrace.handlers.api.runs import MAX_KEY_LENGTH, Accepted, exposed
from headrace.handlers.app import App
from headrace.manifest.plan import Param, Pipeline
from headrace.orchestrated.releases import Released
from headrace.state.views import RunView

_FORMATS = {"date": "date", "timestamp": "date-time"}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_KEY_LENGTH},
}


class Problem(msgspec.Struct):
    type: str
    title: str
    status: int
    detail: str


def show(app: App, request: Request) -> Response:
    manifest = app.manifest()
    _, schemas = msgspec.json.schema_components(
        [Accepted, Released, RunView, Problem], ref_template="#/components/schemas/{name}"
    )
    paths = {
        f"/pipelines/{name}/runs": {"post": _creation(pipeline)}
        for name, pipeline in exposed(manifest).items()
    }
    paths["/runs/{id}"] = {
        "get": {
            "operationId": "get_run",
            "parameters": [_in_path("id")],
            "responses": {"200": _response("The run", "RunView"), "404": _response("No such run")},
        }
    }
    paths["/runs/{id}/steps/{step}"] = {
        "post": {
            "operationId": "release_step",
            "parameters": [_in_path("id"), _in_path("step"), _KEY],
            "responses": {
                "202": _response("The step has been released or retried", "Released"),
                "200": _response("Nothing has changed", "Released"),
                "404": _response("No such run or step"),
                "409": _response("The run is not orchestrated externally"),
            },
        }
    }
    identity = {"type": "http", "scheme": "bearer", "description": "A Google identity token"}
    return reply(
        {
            "openapi": "3.1.0",
            "info": {"title": manifest.name, "version": "1"},
            "servers": [{"url": base_url(request)}],
            "security": [{"identity": []}],
            "paths": paths,
            "components": {"schemas": schemas, "securitySchemes": {"identity": identity}},
        }
    )


def _creation(pipeline: Pipeline) -> dict[str, Any]:
    declared = pipeline.plan.params
    required = [name for name, param in declared.items() if param.required]
    params = _object({name: _param(param) for name, param in declared.items()}, required)
    day = {"type": "string", "format": "date", "description": "What `ds` is. Default: today"}
    time = {"type": "string", "format": "date-time", "description": "In place of date: `ts`"}
    fields = {"params": params, "date": day, "time": time}
    if pipeline.orchestrator != "functions":
        fields["orchestrator"] = {"const": pipeline.orchestrator}
    body = _object(fields, ["params"] if required else [])
    return {
        "operationId": f"run_{pipeline.name}",
        "summary": pipeline.description or f"Start {pipeline.name}",
        "parameters": [_KEY],
        "requestBody": {
            "required": bool(required),
            "content": {"application/json": {"schema": body}},
        },
        "responses": {
            "202": _response("A run has been queued", "Accepted"),
            "200": _response("The key has started this run before", "Accepted"),
            "400": _response("Bad parameters"),
            "409": _response("The key was used with another body"),
            "413": _response(f"The body is over {MAX_BODY_BYTES} bytes"),
        },
    }


def _in_path(name: str) -> dict[str, Any]:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}


def _object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _param(param: Param) -> dict[str, Any]:
    schema = {
        "type": "string"
        if param.type in _FORMATS
        else None
        if param.type == "json"
        else param.type,
        "format": _FORMATS.get(param.type),
        "default": param.default,
        "description": param.description,
    }
    return {key: value for key, value in schema.items() if value is not None}


def _response(description: str, schema: str = "Problem") -> dict[str, Any]:
    kind = "application/problem+json" if schema == "Problem" else "application/json"
    content = {kind: {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"description": description, "content": content}
