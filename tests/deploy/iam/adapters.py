"""The requests that each method of a port can send, read from the source of `headrace.adapters`."""

import ast
import functools
from pathlib import Path

import headrace.adapters
from headrace.deploy.imports import module_of
from tests.deploy.iam.apis import BY_CALL

# These call no Google API, or serve the others, or are for `doctor`, which runs as its user.
_OTHER_MODULES = {"databases", "s3", "sftp", "slack", "smtp", "web", "access", "inspection"}
_CLIENTS = {"_client", "_jobs", "_executions", "_api"}
# Methods of the clients that only put a name together.
_NO_REQUEST = {"bucket", "job_path", "secret_version_path"}


@functools.cache
def _modules():
    paths = Path(headrace.adapters.__file__).parent.rglob("*.py")
    return {p.stem: ast.parse(p.read_text()) for p in paths if p.stem not in _OTHER_MODULES}


def _requests(module, tree):
    """A request is a call on a client, or any call with a time-out: each of ours has one."""
    for call in ast.walk(tree):
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
            continue
        options = (each.arg or ast.unparse(each.value) for each in call.keywords)
        is_timed = any(option in ("timeout", "retry") or "CALL" in option for option in options)
        name, owner = call.func.attr, getattr(call.func.value, "attr", None)
        if (is_timed or owner in _CLIENTS) and name not in _NO_REQUEST:
            # A plain REST call says nothing by its name.
            route = f"({', '.join(map(ast.unparse, call.args[:2]))})" if name == "call" else ""
            yield f"{module}.{name}{route}"


def all_requests():
    return {call for module, tree in _modules().items() for call in _requests(module, tree)}


@functools.cache
def requests_of(port, method):
    """Those of the method itself, and of all that it uses in its module."""
    module = module_of(headrace.adapters.PROVIDERS[port]).rpartition(".")[2]
    tree = _modules()[module]
    defined = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    reached = [node for node in defined if node.name == method]
    assert reached, f"{port} has no method {method}."
    for node in reached:
        used = {ast.unparse(each).removeprefix("self.") for each in _names(node)}
        reached += [other for other in defined if other.name in used and other not in reached]
    return {call for node in reached for call in _requests(module, node)}


def _names(tree):
    return (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute))


def needs_of_methods(methods, **names):
    """`methods` is a port's name and those of its methods. `names` fill in the resources."""
    port, *names_of_methods = methods.split()
    calls = {call for method in names_of_methods for call in requests_of(port, method)}
    return {need for call in calls for need in BY_CALL[call].needs(**names)}
