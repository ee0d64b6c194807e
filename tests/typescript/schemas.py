"""Writes the TypeScript client's types from the OpenAPI document: `make types`."""

import json
import re
import subprocess

from approvals.api.openapi import openapi_document
from tests.typescript.node import PACKAGE

GENERATED = PACKAGE / "src/schemas.ts"
_HEADER = "// Generated from the OpenAPI document by `make types`.\n\n"
_USED = ["Opening", "OpenedRun", "Finishing", "ActionRequest", "Decision", "Settlement", "ActionInRun", "Handoff"]


def generate():
    document = openapi_document()
    schemas, names = document["components"]["schemas"], list(_USED)
    for name in names:
        names += sorted({*re.findall(r"#/components/schemas/(\w+)", json.dumps(schemas[name]))} - {*names})
    used = {"openapi": document["openapi"], "info": document["info"]}
    used["components"] = {"schemas": {name: schemas[name] for name in sorted(names)}}
    command = ["node", PACKAGE / "node_modules/.bin/openapi-typescript", "--default-non-nullable=false"]
    types = subprocess.check_output([*command, "--empty-objects-unknown"], input=json.dumps(used), text=True)
    # Its comments only repeat each field's name and default.
    return _HEADER + re.sub(r" */\*\*.*?\*/\n", "", types, flags=re.DOTALL).lstrip()


if __name__ == "__main__":
    GENERATED.write_text(generate())
