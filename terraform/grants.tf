# Who may do what. iam.tf applies this table, and `headrace doctor` checks a deployment against it.

locals {
  # Lists of one or none.
  job     = local.has_dataproc || length(local.job_buckets) > 0 ? ["job"] : []
  spark   = local.has_dataproc ? ["job"] : []
  webhook = length(local.needs.webhooks) > 0 ? ["webhook"] : []
  querier = contains(local.needs.roles, "roles/bigquery.jobUser") ? ["worker"] : []

  accounts = merge(
    {
      entry   = "Records runs and enqueues them"
      worker  = "Runs the steps"
      invoker = "Calls the functions for Pub/Sub, Cloud Tasks and Cloud Scheduler"
      builder = "Builds the functions"
    },
    { for name in local.job : name => "Runs Dataproc batches, containers and Python steps" },
    { for name in local.webhook : name => "Verifies webhooks and publishes them" },
  )
  emails = {
    for name in keys(local.accounts) :
    name => lookup(var.service_accounts, name, "${local.name}-${name}@${var.project_id}.iam.gserviceaccount.com")
  }
  account_ids = {
    for name, email in local.emails :
    name => "projects/${try(regex("@(.+)\\.iam\\.", email)[0], var.project_id)}/serviceAccounts/${email}"
  }
  # An account with several purposes holds its grants under the first, so that none is made twice.
  holders = { for name, email in local.emails : name => [for other, same in local.emails : other if same == email][0] }

  members = merge(
    { for name, email in merge(local.emails, local.agent_emails) : name => "serviceAccount:${email}" },
    { for member in var.operators : member => member },
  )

  operators = tolist(var.operators)
  starters  = concat(["entry", "worker"], local.operators)
  workers   = concat(["worker"], local.job)

  regional         = "projects/${var.project_id}/locations/${local.region}"
  written_buckets  = [for logical, name in local.buckets : name if local.bucket_is_written[logical]]
  written_datasets = [for name, use in local.datasets : name if use != "read"]
  all_datasets     = keys(local.datasets)

  # An agent that was asked for starts without its role. Google has deprecated cloudfunctions.serviceAgent.
  agent_rules = [
    for service in local.agents :
    [[service], ["roles/${service}.${service == "cloudfunctions" ? "standardServiceAgent" : "serviceAgent"}"], [var.project_id]]
  ]

  # For each kind of resource, rows of who, which roles, and on what.
  rules = {
    project = concat(local.agent_rules, [
      [["builder"], ["roles/artifactregistry.writer", "roles/logging.logWriter"], [var.project_id]],
      [["worker"], concat(local.needs.roles, tolist(var.worker_roles)), [var.project_id]],
      [local.job, concat(["roles/bigquery.jobUser", "roles/bigquery.readSessionUser"], tolist(var.job_roles)), [var.project_id]],
      [local.spark, [local.spark_role], [var.project_id]],
      [["worker"], ["roles/composer.user"], local.needs.composer_projects],
      [["worker"], ["roles/bigquery.connectionUser"], local.needs.connection_projects],
      [local.workers, ["roles/cloudsql.client"], [for name in var.cloud_sql_instances : split(":", name)[0]]],
      [local.operators, ["roles/bigquery.jobUser"], [var.project_id]],
      [["cloudfunctions"], ["roles/cloudbuild.workerPoolUser"], [for pool in var.build_worker_pool[*] : split("/", pool)[1]]],
    ])
    bucket = [
      [local.starters, ["roles/storage.objectUser"], [local.state_bucket]],
      # A BigQuery load looks at the bucket itself.
      [local.querier, ["roles/storage.legacyBucketReader"], [local.state_bucket]],
      [["worker"], ["roles/storage.objectViewer"], tolist(setsubtract(values(local.buckets), local.written_buckets))],
      [["worker"], ["roles/storage.objectUser"], local.written_buckets],
      [concat(local.job, local.operators), ["roles/storage.objectUser"], values(local.buckets)],
      [local.workers, ["roles/storage.objectUser"], local.job_buckets],
      [["pubsub"], ["roles/storage.objectCreator", "roles/storage.legacyBucketReader"], local.event_buckets],
      [local.spark, ["roles/storage.objectUser"], local.spark_buckets],
      # Spark's connector and a mount look at the bucket too.
      [local.job, ["roles/storage.legacyBucketReader"], concat(values(local.buckets), local.job_buckets, local.spark_buckets, [local.code_bucket])],
      [concat(["builder"], local.job, local.operators), ["roles/storage.objectViewer"], [local.code_bucket]],
    ]
    dataset = [
      [local.querier, ["roles/bigquery.dataEditor"], ["${var.project_id}.${local.staging_dataset}"]],
      [local.workers, ["roles/bigquery.dataEditor"], local.written_datasets],
      [local.workers, ["roles/bigquery.dataViewer"], tolist(setsubtract(local.all_datasets, local.written_datasets))],
      [local.operators, ["roles/bigquery.dataViewer"], local.written_datasets],
    ]
    topic = [
      [[for project in values(local.watched_in) : "storage-${project}"], ["roles/pubsub.publisher"], [local.own_topics.uploads]],
      [["pubsub"], ["roles/pubsub.publisher"], [local.own_topics.dead-letters]],
      [["worker"], ["roles/pubsub.publisher"], [for name in local.needs.publishes_to : local.topics[name]]],
      [local.webhook, ["roles/pubsub.publisher"], values(local.webhook_topics)],
      [local.operators, ["roles/pubsub.publisher"], [for name in local.needs.listens_to : local.topics[name] if !contains(keys(var.topics), name)]],
    ]
    subscription = [
      [["pubsub"], ["roles/pubsub.subscriber"], [for key in keys(local.pushes) : "projects/${var.project_id}/subscriptions/${local.name}-${key}"]],
    ]
    queue = [
      [local.starters, ["roles/cloudtasks.enqueuer"], ["projects/${var.project_id}/locations/${local.tasks_region}/queues/${local.queue}"]],
      [["worker"], ["roles/cloudtasks.enqueuer"], [for name in local.python_queues : "projects/${var.project_id}/locations/${local.tasks_region}/queues/${name}"]],
    ]
    account = [
      [local.starters, ["roles/iam.serviceAccountUser"], [local.account_ids.invoker]],
      [["pubsub"], ["roles/iam.serviceAccountTokenCreator"], [local.account_ids.invoker]],
      [["worker"], ["roles/iam.serviceAccountUser"], [for name in local.spark : local.account_ids[name]]],
    ]
    secret = [
      [["worker"], ["roles/secretmanager.secretAccessor"], [for name in local.secrets : "projects/${var.project_id}/secrets/${name}"]],
      [local.webhook, ["roles/secretmanager.secretAccessor"], [for name in local.needs.webhook_secrets : "projects/${var.project_id}/secrets/${name}"]],
      [local.job, ["roles/secretmanager.secretAccessor"], [for name in local.job_variables : "projects/${var.project_id}/secrets/${name}"]],
    ]
    job = [
      [["worker"], ["roles/run.jobsExecutorWithOverrides", "roles/run.viewer"], [for name in local.jobs : "${local.regional}/jobs/${name}"]],
    ]
    key = [
      [local.data_key_users, ["roles/cloudkms.cryptoKeyEncrypterDecrypter"], var.kms_key[*]],
      [local.regional_key_users, ["roles/cloudkms.cryptoKeyEncrypterDecrypter"], local.regional_key[*]],
    ]
  }

  grants = {
    for kind, rows in local.rules : kind => {
      for grant in distinct(concat([
        for row in rows : setproduct([for who in row[0] : lookup(local.holders, who, who)], row[1], row[2])
      ]...)) :
      join(" ", grant) => { member = local.members[grant[0]], role = grant[1], resource = grant[2] }
    }
  }

  # Project roles that hold only for resources of certain names, which need not exist yet.
  conditional_grants = merge(
    {
      # Cloud Functions copies a bundle to a bucket of its own, which it creates in the first build.
      builder-sources = {
        member    = local.members.builder
        role      = "roles/storage.objectViewer"
        title     = "Sources of functions"
        condition = join(" || ", [for start in ["gcf-v2-sources-", "gcf-v2-uploads-", "run-sources-"] : "resource.name.startsWith(\"projects/_/buckets/${start}\")"])
      }
    },
    {
      # Six at a time, because a condition may have twelve operators.
      for index, names in chunklist(local.queried_here, 6) : "worker-reads-${index}" => {
        member = local.members.worker
        role   = "roles/bigquery.dataViewer"
        title  = "Datasets that ${local.name} reads"
        condition = join(" || ", [
          for name in formatlist("projects/${var.project_id}/datasets/%s", names) :
          "resource.name == \"${name}\" || resource.name.startsWith(\"${name}/\")"
        ])
      }
    },
  )

  # What only the owner of another project can grant.
  outside_grants = [
    for name in local.queried_elsewhere :
    { kind = "dataset", resource = name, role = "roles/bigquery.dataViewer", member = local.members.worker }
  ]

  invokers = {
    for name in keys(local.functions) :
    name => lookup({ on_request = var.callers, on_webhook = toset(["allUsers"]) }, name, toset(["serviceAccount:${local.emails.invoker}"]))
  }

  # All of them as one list, but those outside.
  grant_list = flatten([
    [for kind, grants in local.grants : [for grant in grants : merge(grant, { kind = kind })]],
    [
      for grant in local.conditional_grants :
      { kind = "project", resource = var.project_id, role = grant.role, member = grant.member, condition = grant.condition }
    ],
    [
      for name, members in local.invokers : [
        for member in members :
        { kind = "service", resource = "${local.regional}/services/${local.services[name]}", role = "roles/run.invoker", member = member }
      ]
    ],
  ])
}
