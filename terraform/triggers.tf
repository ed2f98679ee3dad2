# From uploads, schedules and messages to the functions.

locals {
  own_topics     = { for purpose in ["uploads", "schedules", "dead-letters"] : purpose => "projects/${var.project_id}/topics/${local.name}-${purpose}" }
  webhook_topics = { for pipeline, name in local.needs.webhooks : name => "projects/${var.project_id}/topics/${local.name}-webhook-${pipeline}" }
  topics = merge(local.webhook_topics, {
    for name in setunion(local.needs.listens_to, local.needs.publishes_to) :
    name => lookup(var.topics, name, "projects/${var.project_id}/topics/${lookup(local.needs.topic_names, name, name)}")
  })
  # A list of one or none.
  event_buckets = length(local.needs.batches) > 0 ? [local.buckets[local.needs.events_bucket]] : []

  pushes = merge(
    {
      uploads   = { topic = local.own_topics.uploads, function = "on_upload", path = "/" }
      schedules = { topic = local.own_topics.schedules, function = "on_message", path = "/schedules" }
    },
    {
      for name in local.needs.pushed_topics :
      "topic-${name}" => { topic = local.topics[name], function = "on_message", path = "/topics/${name}" }
    },
  )

  # The project of each watched bucket: that project's storage agent publishes its events.
  watched_in = { for name in keys(local.needs.watches) : name => coalesce(try(var.buckets[name].project, null), var.project_id) }
}

resource "google_pubsub_topic" "own" {
  for_each     = local.own_topics
  project      = var.project_id
  name         = basename(each.value)
  labels       = local.labels
  kms_key_name = var.kms_key
  depends_on   = [terraform_data.keys_usable]
}

resource "google_pubsub_topic" "users" {
  for_each     = setsubtract(keys(local.topics), keys(var.topics))
  project      = var.project_id
  name         = basename(local.topics[each.key])
  labels       = local.labels
  kms_key_name = var.kms_key
  depends_on   = [terraform_data.keys_usable]
}

resource "google_pubsub_subscription" "push" {
  for_each             = local.pushes
  project              = var.project_id
  name                 = "${local.name}-${each.key}"
  topic                = each.value.topic
  labels               = local.labels
  ack_deadline_seconds = local.functions[each.value.function].timeout + 30

  push_config {
    push_endpoint = "${local.urls[each.value.function]}${each.value.path}"

    oidc_token {
      service_account_email = local.emails.invoker
      audience              = local.urls[each.value.function]
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  dead_letter_policy {
    dead_letter_topic     = local.own_topics.dead-letters
    max_delivery_attempts = 30
  }

  # Or Pub/Sub deletes it after 31 quiet days.
  expiration_policy {
    ttl = ""
  }

  depends_on = [google_pubsub_topic.own, google_pubsub_topic.users, google_cloudfunctions2_function.this, google_cloud_run_v2_service_iam_binding.invoker]
}

# Pub/Sub itself writes these messages to files, so no function runs for each.
resource "google_pubsub_subscription" "batch" {
  for_each                   = local.needs.batches
  project                    = var.project_id
  name                       = "${local.name}-${each.key}"
  topic                      = local.topics[each.value.topic]
  labels                     = local.labels
  message_retention_duration = "604800s"
  # It may not be shorter than the window.
  ack_deadline_seconds = 600

  cloud_storage_config {
    bucket          = one(local.event_buckets)
    filename_prefix = each.value.folder
    filename_suffix = ".avro"
    max_duration    = "${each.value.seconds}s"
    max_bytes       = 50000000

    avro_config {
      write_metadata = true
    }
  }

  expiration_policy {
    ttl = ""
  }

  # Pub/Sub tries its access to the bucket when the subscription is created.
  depends_on = [google_pubsub_topic.users, google_storage_notification.uploads, google_storage_bucket_iam_member.this, terraform_data.grants_usable]
}

# A topic without a subscription keeps nothing.
resource "google_pubsub_subscription" "dead_letters" {
  project                    = var.project_id
  name                       = google_pubsub_topic.own["dead-letters"].name
  topic                      = local.own_topics.dead-letters
  labels                     = local.labels
  message_retention_duration = "604800s"

  expiration_policy {
    ttl = ""
  }
}

# One for each bucket, however many pipelines watch it: a bucket has room for only ten.
resource "google_storage_notification" "uploads" {
  for_each           = local.needs.watches
  bucket             = local.buckets[each.key]
  topic              = local.own_topics.uploads
  event_types        = ["OBJECT_FINALIZE"]
  payload_format     = "JSON_API_V1"
  object_name_prefix = each.value == "" ? null : each.value

  # An upload that is announced twice is harmless, and one that falls into a gap is not.
  lifecycle {
    create_before_destroy = true
  }

  depends_on = [google_storage_bucket.data, google_pubsub_topic_iam_member.this, google_pubsub_subscription.push]
}

resource "google_cloud_scheduler_job" "pipeline" {
  for_each  = local.needs.schedules
  project   = var.project_id
  region    = local.scheduler_region
  name      = "${local.name}-pipeline-${each.key}"
  schedule  = each.value
  time_zone = local.needs.timezone

  pubsub_target {
    topic_name = local.own_topics.schedules
    attributes = { headrace-schedule = each.key }
  }

  # Within half a minute, because a message belongs to the last tick before it was published.
  retry_config {
    retry_count          = 2
    min_backoff_duration = "5s"
  }

  depends_on = [google_pubsub_subscription.push]
}

resource "google_cloud_scheduler_job" "upkeep" {
  for_each         = { sweep = "*/5 * * * *", daily = "17 3 * * *" }
  project          = var.project_id
  region           = local.scheduler_region
  name             = "${local.name}-${each.key}"
  schedule         = each.value
  time_zone        = "Etc/UTC"
  attempt_deadline = "${local.functions.worker.timeout}s"

  http_target {
    http_method = "POST"
    uri         = "${local.urls.worker}/"
    headers     = { Content-Type = "application/json" }
    body        = base64encode(jsonencode({ (each.key) = true }))

    oidc_token {
      service_account_email = local.emails.invoker
      audience              = local.urls.worker
    }
  }

  retry_config {
    retry_count          = 3
    min_backoff_duration = "30s"
  }

  depends_on = [google_cloudfunctions2_function.this, google_cloud_run_v2_service_iam_binding.invoker]
}
