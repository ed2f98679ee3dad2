"""Reading rejected rows from their file again, where they were too private to store."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing

from headrace.files.columns import Columns
from headrace.files.input_file import InputFile
from headrace.files.names import SOURCE_LINE
from headrace.files.private import hiding
from headrace.files.readers import open_sheet
from headrace.files.readers.archives import files_in
from headrace.files.rejects import Form
from headrace.files.settings import FileSettings


def originals(
    source: InputFile, settings: FileSettings, wanted: Mapping[Form, Collection[int]]
) -> Iterator[tuple[Form, dict[int, str]]]:
    """For each member with such lines: its whole form, and the text on them."""
    by_member = {form.member: form for form in wanted}
    with hiding(True), closing(files_in(source, settings.read.members, [])) as files:
        for file in (file for file in files if file.member in by_member):
            form, rows = by_member[file.member], dict[int, str]()
            # The table's columns, which helped to settle these, are not at hand.
            settled = {
                "header_row": form.header_row,
                "delimiter": form.delimiter,
                "sheet": form.sheet,
            }
            read = settings.read.model_copy(update={k: v for k, v in settled.items() if v})
            columns = Columns(settings.model_copy(update={"read": read}), (), ())
            with open_sheet(file, columns.request(file.version.name)) as sheet:
                for block in sheet.blocks:
                    lines = {*block.cells[SOURCE_LINE], *(fault.line for fault in block.faults)}
                    rows |= {n: block.original(n) for n in lines.intersection(wanted[form])}
            yield sheet.form, rows
