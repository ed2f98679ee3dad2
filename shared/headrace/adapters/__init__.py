"""The clients of outside services, and the one place that classifies their errors."""

# From each port's name to what implements it on GCP.
PROVIDERS = {
    "Airflow": "headrace.adapters.airflow:RestAirflow",
    "Chat": "headrace.adapters.slack:SlackWebhooks",
    "Mailer": "headrace.adapters.smtp:Smtp",
    "Batches": "headrace.adapters.dataproc:DataprocBatches",
    "Databases": "headrace.adapters.databases:Drivers",
    "Federation": "headrace.adapters.federation:ExternalQueries",
    "Functions": "headrace.adapters.functions:CloudFunctions",
    "ObjectStore": "headrace.adapters.storage:CloudStorage",
    "Programs": "headrace.adapters.run_jobs:CloudRunJobs",
    "Publisher": "headrace.adapters.pubsub:PubSub",
    "S3": "headrace.adapters.s3:Boto",
    "Sftp": "headrace.adapters.sftp:AsyncSsh",
    "SecretStore": "headrace.adapters.secrets:SecretManager",
    "TaskQueue": "headrace.adapters.tasks:CloudTasks",
    "Warehouse": "headrace.adapters.bigquery:BigQuery",
    "WebClient": "headrace.adapters.web:RequestsClient",
}
