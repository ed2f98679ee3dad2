"""All that a project's functions may ask of Google, on the rare paths too."""

from headrace.analysis.queries import tables_read
from headrace.deploy.needs import requirements_of
from headrace.manifest.templates import without_templates
from headrace.ports.airflow import is_composer
from headrace.project.compiler import step_requirements
from headrace.steps import make_step
from tests.deploy.iam.adapters import needs_of_methods
from tests.deploy.iam.apis import table_need
from tests.deploy.iam.policy import Need

# Every method of every port that reaches Google, in the groups in which they are used.
READ_OBJECTS = "ObjectStore read open checksum stat list folders"
WRITE_OBJECTS = "ObjectStore create write compose copy delete"
ENQUEUE = "TaskQueue enqueue"
QUERY = "Warehouse describe rows start_query result fence job cancel"
FIND_DATASET = "Warehouse ensure_dataset"
WRITE_TABLES = "Warehouse table create_table add_fields drop_table"
LOAD = "Warehouse start_load start_file_load"
PUBLISH = "Publisher publish publish_all"
READ_SECRET = "SecretStore latest"
RUN_BATCHES = "Batches create get cancel delete page_url log_url"
RUN_PROGRAMS = "Programs run cancel log"
CALL_AIRFLOW = "Airflow is_paused trigger find fail"
GROUPS = [
    *(READ_OBJECTS, WRITE_OBJECTS, ENQUEUE, QUERY, FIND_DATASET, WRITE_TABLES, LOAD),
    *(PUBLISH, READ_SECRET, RUN_BATCHES, RUN_PROGRAMS, CALL_AIRFLOW),
]
# Functions sends nothing itself: it uses the job bucket, and enqueues.
OTHER_PORTS = {"Chat", "Databases", "Federation", "Functions", "Mailer", "S3", "Sftp", "WebClient"}

# What each kind of step does besides using the objects, topics and secrets that it declares.
STEP_KINDS = {
    "check": {QUERY},
    "command": {FIND_DATASET, RUN_PROGRAMS},
    "composer": set(),
    "dataproc": {RUN_BATCHES},
    "email": {QUERY},
    "export": {QUERY, WRITE_TABLES},
    "fetch": set(),
    "list": set(),
    "load": {QUERY, LOAD, WRITE_TABLES},
    "publish": set(),
    "python": {QUERY, LOAD, WRITE_TABLES, ENQUEUE},
    "replicate": {QUERY, LOAD, WRITE_TABLES},
    "slack": set(),
    "sql": {QUERY, WRITE_TABLES},
    "transfer": set(),
    "wait": set(),
}


class Traffic:
    def __init__(self, manifest, settings):
        self._manifest, self._settings = manifest, settings

    def entry(self):
        settings = self._settings
        return self._enqueue(settings.queue) | self._objects(settings.state_bucket, writes=True)

    def python_function(self):
        return self._objects(self._settings.job_bucket, writes=True)

    def webhook(self):
        needs = set()
        for hook in filter(None, (p.triggers.webhook for p in self._manifest.pipelines.values())):
            needs |= self._publish(hook.topic)
            needs.update(*(self._calls(READ_SECRET, secret=s) for s in hook.signature.secrets))
        return needs

    def worker(self):
        manifest, required = self._manifest, requirements_of(self._manifest)
        needs = self.entry()
        for pipeline in manifest.pipelines.values():
            if upload := pipeline.triggers.upload:
                needs |= self._objects(self._settings.bucket(upload.bucket))
            for folder in pipeline.requirements.archives:
                bucket = folder.partition("/")[0] or upload.bucket
                needs |= self._objects(self._settings.bucket(bucket), writes=True)
            for step in pipeline.plan.steps:
                needs |= self._step(step.kind, step_requirements(make_step(step), step.files))
            for connection in pipeline.plan.connections.values():
                needs |= self._connection(connection)
        if manifest.alerts:
            needs |= self._declared_objects(manifest.alerts.requirements)
        # Cloud Run reads those of `environment` as the worker, when it starts an instance.
        for secret in required.secrets | required.environment:
            needs |= self._calls(READ_SECRET, secret=secret)
        for topic in required.topics:
            needs |= self._publish(topic)
        return needs | {
            table_need("getData", name, self._settings.project) for name in tables_read(manifest)
        }

    def _step(self, kind, declared):
        settings, does = self._settings, STEP_KINDS[kind]
        # The buckets that a Spark job declares are for the job.
        needs = set() if RUN_BATCHES in does else self._declared_objects(declared)
        staging = {"dataset": settings.staging_dataset, "source": settings.state_bucket}
        if LOAD in does:
            needs |= self._calls(LOAD, **staging)
        if WRITE_TABLES in does:
            needs |= self._tables(settings.staging_dataset)
        if QUERY in does:
            # A query looks for a dataset only if it has a destination, which lies in staging.
            needs |= {need for need in self._calls(QUERY, **staging) if "jobs" in need.permission}
        for table in declared.writes_tables:
            dataset = without_templates(table).rpartition(".")[0]
            needs |= self._tables(dataset) if WRITE_TABLES in does else set()
            needs |= self._calls(FIND_DATASET, **self._dataset(dataset))
        if RUN_BATCHES in does:
            needs |= self._calls(RUN_BATCHES, account=settings.job_account)
        if ENQUEUE in does:
            needs |= self._enqueue(settings.python_queue) | self.python_function()
        for image in declared.images:
            needs |= self._calls(RUN_PROGRAMS, region=settings.region, job=settings.jobs[image])
            needs |= self._objects(settings.job_bucket, writes=True)
        return needs

    def _publish(self, topic):
        _, project, _, name = self._settings.topic(topic).split("/")
        return self._calls(PUBLISH, project=project, topic=name)

    def _enqueue(self, queue):
        settings = self._settings
        return self._calls(
            ENQUEUE, region=settings.tasks_region, queue=queue, account=settings.invoker
        )

    def _connection(self, connection):
        project = f"projects/{self._settings.project}"
        if is_composer(connection.get("url", "")):
            owner = connection.get("project", self._settings.project)
            return self._calls(CALL_AIRFLOW, project=owner)
        if name := connection.get("federated"):
            *owner, _, _ = name.rsplit(".", 2) if "." in name else (name.split("/")[1], "", "")
            return {Need("bigquery.connections.use", f"projects/{owner[0]}" if owner else project)}
        if connection.get("socket", "").startswith("/cloudsql/"):
            return {Need("cloudsql.instances.connect", project)}
        return set()

    def _declared_objects(self, declared):
        return {
            need
            for path in declared.reads_objects | declared.writes_objects
            for need in self._objects(
                self._settings.bucket(path.partition("/")[0]), path in declared.writes_objects
            )
        }

    def _objects(self, bucket, writes=False):
        groups = [READ_OBJECTS, WRITE_OBJECTS] if writes else [READ_OBJECTS]
        return {need for each in groups for need in self._calls(each, bucket=bucket, source=bucket)}

    def _tables(self, dataset):
        # Every write is DML, alone or in a transaction.
        project = self._settings.project
        dml = {table_need(verb, f"{dataset}.any", project) for verb in ("getData", "updateData")}
        return dml | self._calls(WRITE_TABLES, **self._dataset(dataset))

    def _dataset(self, name):
        project, _, dataset = name.rpartition(".")
        return {"project": project or self._settings.project, "dataset": dataset}

    def _calls(self, methods, **names):
        return needs_of_methods(methods, **{"project": self._settings.project} | names)
