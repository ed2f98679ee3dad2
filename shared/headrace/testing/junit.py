"""Results as the JUnit XML that CI services show."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from headrace.core.logs import printable
from headrace.testing.runner import Result


def junit_xml(project: str, results: Sequence[Result]) -> bytes:
    totals = {
        "tests": str(len(results)),
        "failures": str(sum(bool(result.report) for result in results)),
        "errors": "0",
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=project)
    for result in results:
        # XML cannot hold a control character, even escaped.
        name, file = printable(result.case.name), printable(result.case.document.name)
        names = {"classname": project, "name": name, "file": file}
        case = SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
        if result.report:
            failure = SubElement(case, "failure", message=printable(result.report[0]))
            failure.text = printable("\n".join(result.report))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
