"""What happened to a file, for the console and the command line alike."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from itertools import islice
from shlex import quote

from msgspec import Struct
from msgspec.structs import asdict, replace

from headrace.core.errors import BadInput, UsageError
from headrace.files.rejects import Fault
from headrace.handlers.app import App
from headrace.manifest.patterns import is_scaffolding
from headrace.manifest.plan import Pipeline
from headrace.manifest.templates import without_templates
from headrace.ports.objects import ObjectInfo
from headrace.project.folder import invalid_in
from headrace.state import layout
from headrace.state.finding import journals
from headrace.state.ledger import entries_of
from headrace.state.records import Status
from headrace.state.retention import RetentionCutoff
from headrace.state.runs import Journal, RunIndex, folded
from headrace.state.store import StateStore
from headrace.state.views import RunView, view
from headrace.steps.load.quarantine import RejectedFile, rejected_files
from headrace.triggers.markers import Markers, folder_of
from headrace.triggers.runs import event_run_id, identity, matching
from headrace.triggers.upload import concerned
from headrace.triggers.windows import span_of

MAX_FILES = 20
MAX_RUNS = 20
# Cloud Storage finds objects only by how their names start, so other searches look through them.
MAX_LOOKED_AT = 5_000
_FAULTS = 5
_ALIKE = 5
# A run is recorded after its upload, but by another clock.
_SKEW = timedelta(seconds=5)


class Trace(Struct, kw_only=True):
    """A file as `headrace file --json` shows it. These names are public."""

    uri: str
    # None unless the search found it in its bucket.
    uploaded: datetime | None
    # Why it lacks a run that might be expected.
    remarks: list[str]
    # Newest first, also those of earlier uploads under its name.
    runs: list[RunView]
    # The first faults that its newest run found.
    rejected: list[Fault]

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"rejected": [fault._asdict() for fault in self.rejected]}


@dataclass(frozen=True)
class SearchResult:
    files: list[Trace]
    # What the search did not cover.
    caveats: list[str]


def search(app: App, text: str, other_buckets: Iterable[str] = ()) -> SearchResult:
    """`text` is the start of a file's own name, in any case, after any of its path."""
    text = text.strip().removeprefix("gs://").lstrip("/")
    if not text:
        raise UsageError("Give a file's name, or the start of it.")
    return _Search(app, text, other_buckets).result()


class _Search:
    def __init__(self, app: App, text: str, other_buckets: Iterable[str]) -> None:
        self._services, self._manifest = app.services, app.manifest()
        self._index = RunIndex(app.services)
        self._caveats: list[str] = []
        self._runs: dict[str, Journal] = {}
        self._seen: dict[str, ObjectInfo] = {}
        self._rejects: dict[str, list[RejectedFile]] = {}
        # From each real bucket to the name that the project has for it.
        self._buckets = {
            app.services.deployment.bucket(name): name
            for name in sorted({*self._named_buckets(), *other_buckets})
        }
        self._text = text
        first, slash, rest = text.partition("/")
        named = [real for real, name in self._buckets.items() if slash and first in (real, name)]
        self._searched, self._path = (named, rest) if named else (list(self._buckets), text)

    def result(self) -> SearchResult:
        live = {version.uri: version for version in self._objects()}
        own_name = self._path.rpartition("/")[2]
        self._read(self._index.of_file(own_name, MAX_RUNS) if own_name else ())
        known = [file.version for each in self._runs.values() for file in each.run.files]
        found = sorted([*filter(self._is_wanted, known), *live.values()], key=lambda v: v.created)
        newest = list({version.uri: version for version in found}.values())
        newest.sort(key=lambda version: version.created, reverse=True)
        if len(newest) > MAX_FILES:
            self._caveats.append(f"More than {MAX_FILES} files fit. Give more of the name.")
        if not newest:
            buckets = ", ".join(self._buckets[real] for real in self._searched) or "none"
            self._caveats.append(
                f'No run had a file whose name starts with "{self._text}", and none was found in '
                f"these buckets: {buckets}. Check its name, and where it was uploaded."
            )
            if alike := list(islice(self._alike(), _ALIKE)):
                self._caveats.append(f"These have a similar name: {', '.join(alike)}")
        for name, invalid in invalid_in(self._manifest).items():
            if any(invalid.may_take(version.bucket, version.name) for version in newest):
                self._caveats.append(f"The pipeline {name} has errors, so its uploads are held.")
        traces = [self._trace(each.uri, live.get(each.uri)) for each in newest[:MAX_FILES]]
        return SearchResult(traces, self._caveats)

    def _named_buckets(self) -> Iterator[str]:
        for pipeline in self._manifest.pipelines.values():
            if pipeline.triggers.upload:
                yield pipeline.triggers.upload.bucket
            for path in pipeline.requirements.reads_objects | pipeline.requirements.writes_objects:
                if "{" not in (bucket := path.partition("/")[0]):
                    yield bucket

    def _is_wanted(self, version: ObjectInfo) -> bool:
        folder, start = folder_of(self._path), self._path.rpartition("/")[2]
        is_searched = version.bucket in self._searched or self._path == self._text
        if not is_searched or not start:
            return is_searched and version.name.startswith(folder)
        return folded(f"/{folder_of(version.name)}").endswith(folded(f"/{folder}")) and (
            folded(version.name.rpartition("/")[2]).startswith(folded(start))
        )

    def _objects(self) -> Iterator[ObjectInfo]:
        for bucket in self._searched:
            # A path from the bucket's top needs no looking through.
            versions = self._listed(bucket, self._path) if "/" in self._text else []
            yield from versions or filter(self._is_wanted, self._listed(bucket, ""))

    def _listed(self, bucket: str, prefix: str) -> list[ObjectInfo]:
        try:
            versions = list(self._services.objects.list(bucket, prefix, limit=MAX_LOOKED_AT + 1))
        except BadInput:  # no object can have such a name
            return []
        if len(versions) > MAX_LOOKED_AT:
            name = self._buckets[bucket]
            self._caveats.append(
                f"Only the first {MAX_LOOKED_AT:,} objects in {name}/{prefix} were looked at. "
                f"To find a later one that has no run, give its path, as in {name}/FOLDER/NAME."
            )
        self._seen |= {version.uri: version for version in versions}
        return versions

    def _alike(self) -> Iterator[str]:
        """Files in another folder than the one given, or with the text further into their name."""
        part = folded(self._path.rpartition("/")[2])
        for version in sorted(self._seen.values(), key=lambda each: each.created, reverse=True):
            if part and part in folded(version.name):
                yield f"{self._buckets[version.bucket]}/{version.name}"

    def _read(self, run_ids: Iterable[str]) -> None:
        unread = [run_id for run_id in run_ids if run_id not in self._runs]
        self._runs |= {each.run.id: each for each in journals(self._services, unread)}

    def _trace(self, uri: str, live: ObjectInfo | None) -> Trace:
        remarks, readers = list(self._remarks(live)) if live else [], self._readers(uri)
        if readers and live and not concerned(self._services, self._manifest, live):
            remarks = []
        runs = [
            journal
            for journal in self._runs.values()
            if journal.run.id in readers or any(f.version.uri == uri for f in journal.run.files)
        ]
        runs.sort(key=lambda journal: journal.run.created, reverse=True)
        return Trace(
            uri=uri,
            uploaded=live.created if live else None,
            remarks=remarks,
            runs=[self._of_the_file(journal, uri) for journal in runs],
            rejected=self._faults(runs[0], uri) if runs else [],
        )

    def _readers(self, uri: str) -> set[str]:
        """The runs in which a `load` with `from` found it, and so no trigger did."""
        bucket, _, name = uri.removeprefix("gs://").partition("/")
        path, found = f"{self._buckets.get(bucket, bucket)}/{name}", set()
        for pipeline in self._manifest.pipelines.values():
            for step in (
                s for s in pipeline.plan.steps if s.kind == "load" and "from" in s.settings
            ):
                written = without_templates(step.settings["from"], "*").removeprefix("gs://")
                if not fnmatchcase(path, re.sub(r"\{\w+\}|\*\*/|\[.*?\]", "*", written)):
                    continue
                table = "*" + without_templates(step.settings["table"], "*")
                for ledger in StateStore(self._services).folders(layout.LEDGER.partition("{")[0]):
                    entries = entries_of(self._services, ledger)
                    listed = entries.listed(MAX_LOOKED_AT) if fnmatchcase(ledger, table) else []
                    found |= {
                        entry.run_id
                        for entry in entries.read(listed, [uri])
                        if any(upload.file.uri == uri for upload in entry.uploads)
                    }
                # A load that failed is in no ledger.
                failed = list(self._index.ends(pipeline.name))[:MAX_RUNS]
                self._read(failed)
                found |= {run for run in failed if run in self._runs and self._rejected(run, uri)}
        self._read(found)
        return found & self._runs.keys()

    def _of_the_file(self, journal: Journal, uri: str) -> RunView:
        """A batch goes on without a file that it refuses. For that file, it has failed."""
        run, files = view(journal), self._rejected(journal.run.id, uri)
        if run.state.ended and (refusal := next((f.refusal for f in files if f.refusal), None)):
            return replace(run, state=Status.FAILED, error=refusal)
        return run

    def _rejected(self, run_id: str, uri: str) -> list[RejectedFile]:
        if run_id not in self._rejects:
            self._rejects[run_id] = rejected_files(self._runs[run_id])
        return [file for file in self._rejects[run_id] if file.file.uri == uri]

    def _faults(self, journal: Journal, uri: str) -> list[Fault]:
        files = self._rejected(journal.run.id, uri)
        return list(islice((fault for file in files for fault in file.faults()), _FAULTS))

    def _remarks(self, version: ObjectInfo) -> Iterator[str]:
        pipelines = concerned(self._services, self._manifest, version)
        for pipeline in pipelines:
            if not matching(self._services, pipeline, version):
                yield f"It is a marker: it releases the files in its folder to {pipeline.name}."
            elif not self._has_run(pipeline, version):
                yield self._why_no_run(pipeline, version)
        if not pipelines and is_scaffolding(version.name):
            yield "It is passed over, because its name is that of a hidden or temporary file."
        elif not pipelines:
            yield from self._why_unmatched(version)

    def _has_run(self, pipeline: Pipeline, version: ObjectInfo) -> bool:
        def is_found() -> bool:
            runs = (each.run for each in self._runs.values() if each.plan.pipeline == pipeline.name)
            return any(identity(f.version) == identity(version) for run in runs for f in run.files)

        # Its name may be that of so many files that its own run was not among the newest.
        self._read([event_run_id(self._services, pipeline.plan, "upload", identity(version))])
        if not is_found():
            self._read(self._index.of_file_since(version.name, version.created - _SKEW)[:MAX_RUNS])
        return is_found()

    def _why_no_run(self, pipeline: Pipeline, version: ObjectInfo) -> str:
        matches = f"It matches {pipeline.name}"
        if RetentionCutoff(self._services).has_passed(version.created):
            return f"{matches}, but it is older than the run records, which cannot tell its fate."
        closes = datetime.fromtimestamp(span_of(pipeline, version)[1], UTC)
        if pipeline.window and self._services.clock.now() < closes:
            return f"{matches}, and waits for its batch, which closes at {closes:%H:%M:%S} UTC."
        markers = Markers(self._services, pipeline)
        if pipeline.marker and not markers.nearest([folder_of(version.name)]):
            return f"{matches}, and waits for its batch: a file {pipeline.marker} in its folder."
        path = quote(f"{self._buckets[version.bucket]}/{version.name}")
        replay = self._services.deployment.command(f"replay {path}")
        return (
            f"{matches}, and no run was found. If it has just come, its run is on the way. "
            f"If it came before the pipeline did, load it with: {replay}"
        )

    def _why_unmatched(self, version: ObjectInfo) -> Iterator[str]:
        bucket = self._buckets[version.bucket]
        taken = []
        yield "It is in the bucket, and no pipeline matches it."
        for name, pipeline in self._manifest.pipelines.items():
            if upload := pipeline.triggers.upload:
                taken.append(f"{name} takes {upload.bucket}/{upload.match}")
            needs = pipeline.requirements
            for verb, paths in (("write", needs.writes_objects), ("read", needs.reads_objects)):
                patterns = (without_templates(path, "*") for path in paths)
                if any(fnmatchcase(f"{bucket}/{version.name}", each) for each in patterns):
                    yield f"Runs of {name} {verb} files with such a name."
        if taken:
            yield f"{'; '.join(taken[:10])}{'; and others' if taken[10:] else ''}."
