from pathlib import Path

import functions_framework
from flask import Request, Response

from headrace.handlers.python_step import handle


@functions_framework.http
def python_step(request: Request) -> Response:
    return handle(request, Path(__file__).parent)
