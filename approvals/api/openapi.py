"""The OpenAPI document, drawn from the same types that parse and answer the requests."""

from http import HTTPStatus
from importlib.metadata import version
from inspect import cleandoc
from typing import Any

import msgspec
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from approvals.api.endpoint import Endpoint
from approvals.api.endpoints import ENDPOINTS
from approvals.asgi.replies import Problem

_PROBLEM_STATUSES = (400, 401, 403, 404, 409, 413, 422, 429, 503)

_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}

Json = dict[str, Any]


class _StandardBounds(GenerateJsonSchema):
    """Pydantic writes a bound that tightens a validated type, such as `Count`, under its own keyword."""

    def generate_inner(self, schema: Any) -> Json:
        return {_BOUNDS.get(keyword, keyword): value for keyword, value in super().generate_inner(schema).items()}


def openapi_document() -> Json:
    (problem, *answers), answer_schemas = msgspec.json.schema_components(
        [Problem, *(endpoint.answer for endpoint in ENDPOINTS)], ref_template="#/components/schemas/{name}"
    )
    bodies, body_schemas = models_json_schema(
        [(endpoint.body, "validation") for endpoint in ENDPOINTS],
        ref_template="#/components/schemas/{model}",
        schema_generator=_StandardBounds,
    )
    paths: dict[str, Json] = {}
    for endpoint, answer in zip(ENDPOINTS, answers, strict=True):
        operation = _operation(endpoint, bodies[endpoint.body, "validation"], answer)
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation
    problem_response = {"description": "Refused.", "content": {"application/problem+json": {"schema": problem}}}
    bearer = {"type": "http", "scheme": "bearer", "description": "An agent key, a run token or a person's API token."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "approvals", "version": version("agent-budget-approvals")},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": answer_schemas | body_schemas["$defs"],
            "responses": {"Problem": problem_response},
            "securitySchemes": {"bearer": bearer},
        },
    }


def _operation(endpoint: Endpoint, body: Json, answer: Json) -> Json:
    query = endpoint.query.model_json_schema(schema_generator=_StandardBounds)["properties"]
    parameters: list[Json] = [{"name": name, "in": "query", "schema": schema} for name, schema in query.items()]
    if "{id}" in endpoint.path:
        parameters.append({"name": "id", "in": "path", "required": True, "schema": {"type": "string"}})
    success = {"description": HTTPStatus(endpoint.status).phrase, "content": {"application/json": {"schema": answer}}}
    problems = {str(status): {"$ref": "#/components/responses/Problem"} for status in _PROBLEM_STATUSES}
    operation = {
        "operationId": endpoint.handler.__name__,
        "description": "\n\n".join(
            cleandoc(text) for text in (endpoint.handler.__doc__, endpoint.query.__doc__) if text
        ),
        "parameters": parameters,
        "responses": {str(endpoint.status): success, **problems},
    }
    if endpoint.method == "POST":
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": 256}})
        required = any(field.is_required() for field in endpoint.body.model_fields.values())
        operation["requestBody"] = {"required": required, "content": {"application/json": {"schema": body}}}
    return operation
