# The accounts, and the table of grants.tf as one resource for each kind.

locals {
  managed = { for kind, grants in local.grants : kind => { for name, grant in grants : name => grant if var.manage_iam } }
}

resource "google_service_account" "this" {
  for_each     = { for name, purpose in local.accounts : name => purpose if !contains(keys(var.service_accounts), name) }
  project      = var.project_id
  account_id   = "${local.name}-${each.key}"
  display_name = "Headrace ${local.name} ${each.key}"
  description  = each.value
  depends_on   = [google_project_service.base]
}

resource "google_project_iam_member" "this" {
  for_each   = local.managed.project
  project    = each.value.resource
  role       = each.value.role
  member     = each.value.member
  depends_on = [google_service_account.this, google_workload_identity_service_agent.this, google_project_iam_custom_role.spark]
}

resource "google_storage_bucket_iam_member" "this" {
  for_each   = local.managed.bucket
  bucket     = each.value.resource
  role       = each.value.role
  member     = each.value.member
  depends_on = [google_service_account.this, google_storage_bucket.data, google_storage_bucket.state, google_storage_bucket.code, google_storage_bucket.jobs, google_storage_bucket.spark]
}

resource "google_pubsub_topic_iam_member" "this" {
  for_each = local.managed.topic
  project  = split("/", each.value.resource)[1]
  topic    = basename(each.value.resource)
  role     = each.value.role
  member   = each.value.member
  depends_on = [
    google_workload_identity_service_agent.this,
    data.google_storage_project_service_account.own,
    google_service_account.this,
    google_pubsub_topic.own,
    google_pubsub_topic.users,
  ]
}

resource "google_pubsub_subscription_iam_member" "this" {
  for_each     = local.managed.subscription
  project      = var.project_id
  subscription = basename(each.value.resource)
  role         = each.value.role
  member       = each.value.member
  depends_on   = [google_workload_identity_service_agent.this, google_pubsub_subscription.push]
}

resource "google_cloud_tasks_queue_iam_member" "this" {
  for_each   = local.managed.queue
  project    = var.project_id
  location   = local.tasks_region
  name       = basename(each.value.resource)
  role       = each.value.role
  member     = each.value.member
  depends_on = [google_service_account.this, google_cloud_tasks_queue.runs, google_cloud_tasks_queue.python]
}

resource "google_service_account_iam_member" "this" {
  for_each           = local.managed.account
  service_account_id = each.value.resource
  role               = each.value.role
  member             = each.value.member
  depends_on         = [google_service_account.this, google_workload_identity_service_agent.this]
}

resource "google_secret_manager_secret_iam_member" "this" {
  for_each   = local.managed.secret
  project    = var.project_id
  secret_id  = basename(each.value.resource)
  role       = each.value.role
  member     = each.value.member
  depends_on = [google_service_account.this, google_project_service.steps]
}

resource "google_cloud_run_v2_job_iam_member" "this" {
  for_each   = local.managed.job
  project    = var.project_id
  location   = local.region
  name       = basename(each.value.resource)
  role       = each.value.role
  member     = each.value.member
  depends_on = [google_service_account.this, google_cloud_run_v2_job.this]
}

# Not google_bigquery_dataset_iam_member, which drops an existing dataset's authorized views.
resource "google_bigquery_dataset_access" "this" {
  for_each       = local.managed.dataset
  project        = split(".", each.value.resource)[0]
  dataset_id     = split(".", each.value.resource)[1]
  role           = each.value.role
  user_by_email  = startswith(each.value.member, "group:") ? null : split(":", each.value.member)[1]
  group_by_email = startswith(each.value.member, "group:") ? split(":", each.value.member)[1] : null
  depends_on     = [google_service_account.this, google_bigquery_dataset.data, google_bigquery_dataset.staging]
}

resource "google_kms_crypto_key_iam_member" "this" {
  for_each      = local.managed.key
  crypto_key_id = each.value.resource
  role          = each.value.role
  member        = each.value.member
  depends_on = [
    google_workload_identity_service_agent.this,
    data.google_storage_project_service_account.own,
    data.google_bigquery_default_service_account.own,
  ]
}

resource "google_project_iam_member" "conditional" {
  for_each   = { for name, grant in local.conditional_grants : name => grant if var.manage_iam }
  project    = var.project_id
  role       = each.value.role
  member     = each.value.member
  depends_on = [google_service_account.this]

  condition {
    title      = each.value.title
    expression = each.value.condition
  }
}

moved {
  from = google_project_iam_member.builder_sources
  to   = google_project_iam_member.conditional["builder-sources"]
}

# A binding, so that applying also takes away a caller who was added by hand.
resource "google_cloud_run_v2_service_iam_binding" "invoker" {
  for_each = { for name, members in local.invokers : name => members if var.manage_iam }
  project  = var.project_id
  location = local.region
  name     = google_cloudfunctions2_function.this[each.key].name
  role     = "roles/run.invoker"
  members  = each.value

  # A replaced function is a new service, with an empty policy.
  lifecycle {
    replace_triggered_by = [google_cloudfunctions2_function.this[each.key].id]
  }
}

# A grant takes a minute or more to work, and a build or a first use of a key does not try again.
# These two wait whenever their grants change. The `time` provider would be a second one to install.
# With nothing to wait for they have no instance, so no command runs, and `depends_on` still holds.
resource "terraform_data" "keys_usable" {
  count            = var.iam_wait_seconds > 0 && length(local.managed.key) > 0 ? 1 : 0
  triggers_replace = keys(local.managed.key)

  provisioner "local-exec" {
    command = "sleep ${var.iam_wait_seconds}"
  }

  depends_on = [google_project_service.base, google_kms_crypto_key_iam_member.this, google_project_iam_member.this]
}

resource "terraform_data" "grants_usable" {
  count            = var.iam_wait_seconds > 0 && var.manage_iam ? 1 : 0
  triggers_replace = sha256(jsonencode([local.managed, local.conditional_grants]))

  provisioner "local-exec" {
    command = "sleep ${var.iam_wait_seconds}"
  }

  depends_on = [
    google_project_service.steps,
    google_service_account.this,
    google_project_iam_member.this,
    google_project_iam_member.conditional,
    google_storage_bucket_iam_member.this,
    google_bigquery_dataset_access.this,
    google_pubsub_topic_iam_member.this,
    google_cloud_tasks_queue_iam_member.this,
    google_service_account_iam_member.this,
    google_secret_manager_secret_iam_member.this,
  ]
}
