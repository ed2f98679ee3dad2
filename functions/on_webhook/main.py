import functions_framework
from flask import Request, Response

from headrace.handlers.on_webhook import handle
from headrace.handlers.serving import serve


@functions_framework.http
def on_webhook(request: Request) -> Response:
    return serve(handle, request, __file__, "Publisher")
