"""The projects that are built: every example, and one that asks for all that can be deployed."""

from headrace.deploy.build import build
from headrace.project.folder import Project
from tests.harness.files import REPOSITORY, copy_example, write_files

EXAMPLES = sorted(path.parent.name for path in REPOSITORY.glob("examples/*/headrace.yaml"))
NAMES = [*EXAMPLES, "everything"]

EVERYTHING = {
    "headrace.yaml": """
        name: Google_Ads_and_a_name_that_is_too_long
        timezone: Europe/Berlin
        location: EU
        connections:
          chat: {type: slack, webhook: {secret: slack-hook}}
          airflow:
            type: airflow
            url: https://0a1b-dot-europe-west1.composer.googleusercontent.com
            project: acme-airflow
          store: {type: s3, bucket: acme, access_key_id: AKIA, secret_access_key: {secret: s3}}
          core: {type: postgres, federated: acme-core.eu.core}
    """,
    "pipelines/orders.yaml": """
        trigger: {upload: {bucket: landing, match: "in/orders/{day}/*.csv"}}
        steps:
          orders:
            load: {table: raw.orders, columns: {zone: STRING, amount: NUMERIC}}
          out:
            needs: orders
            export: {table: raw.orders, to: reports-with-a-very-long-logical-name/orders.csv}
          ads:
            list: {prefixes: google-ads/}
          tell:
            publish: {topic: loaded, data: {}}
          post:
            slack: {connection: chat, text: Loaded}
    """,
    "pipelines/returns.yaml": """
        trigger: {upload: {bucket: landing, match: "in/offers-*.csv"}, message: {topic: events}}
        steps:
          offers:
            sql: {query: SELECT 1 AS a, table: "other-project.crm.offers_{{ ds_nodash }}"}
    """,
    "pipelines/modes.yaml": """
        trigger: {upload: {bucket: landing, match: "in/modes/*.csv"}}
        steps:
          merge:
            load: {table: raw.merged, mode: merge, keys: [id]}
          history:
            load: {table: raw.versions, mode: history, keys: [id]}
          replace:
            load: {table: raw.replaced, mode: replace, direct_above: 1}
          partitions:
            load: {table: raw.days, mode: replace_partitions, partition_by: day}
          rates:
            sql: {query: SELECT * FROM finance.rates, table: raw.rates, mode: replace}
    """,
    "pipelines/outside.yaml": """
        steps:
          read:
            check:
              query: >
                SELECT COUNT(*) FROM `partner-data.sales.deals`, `acme-data.hr.people`,
                `bigquery-public-data.samples.natality`, `acme-data.raw.orders`
          dag:
            composer: {connection: airflow, dag: refresh}
          copy:
            replicate: {connection: core, dataset: raw, tables: [people]}
    """,
    "pipelines/nightly.yaml": """
        trigger: {schedule: "0 6 * * *", http: {}}
        steps:
          spark:
            dataproc: {main: jobs/a.py, args: ["{{ bucket('lake') }}"]}
          tool:
            command:
              run: [sh, tools/run.sh]
              files: [tools]
              image: debian:12
              secrets: {TOKEN: {secret: api-token}, PASSWORD: {env: DB_PASSWORD}}
    """,
    "pipelines/scores.yaml": """
        trigger: {http: {}}
        steps:
          score:
            python:
              call: transforms/score.py:main
              inputs: {merged: raw.merged}
              secrets: {api: {secret: api-token}}
              table: raw.scores
              checks: [{unique: [id]}]
    """,
    "transforms/score.py": """
        def main(merged, secrets):
            print("with", secrets["api"])
            return merged.select(["id"])
    """,
    "pipelines/payments.yaml": """
        trigger: {webhook: {verify: {stripe: {secret: [stripe, stripe-before]}}}}
        steps:
          fetch: {transfer: {from: "store:out/*", to: partners/store/}}
    """,
    "pipelines/elsewhere.yaml": """
        trigger: {schedule: "0 7 * * *"}
        orchestrator: airflow
        steps: {one: {sql: {query: SELECT 1}}}
    """,
    "jobs/a.py": "print(1)",
    "tools/run.sh": "true",
    "tools/lib/more.sh": "true",
    "tools/.env": "PASSWORD=private",
}


def project_in(root, name):
    if name == "everything":
        write_files(root, EVERYTHING)
    else:
        copy_example(name, root)
    return Project(root)


def built(root, name):
    """The project's manifest, and the folder of its build."""
    project = project_in(root, name)
    build(project, root / "build")
    return project.manifest(), root / "build"
