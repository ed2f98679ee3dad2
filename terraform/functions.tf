# The functions, their settings, and the queues that call them.

locals {
  entry_size = { cpu = "1", memory = "512Mi", concurrency = 16, max_instances = 10 }
  # One for each set of packages that `python` steps have.
  python_functions = { for id in local.needs.python_functions : "python_${id}" => id }
  functions = merge({ for name in keys(local.python_functions) : name => merge(var.python, { account = "job", concurrency = 1, timeout = 1800 }) }, {
    for name in local.webhook : "on_webhook" => merge(local.entry_size, { account = name, timeout = 60 })
    }, {
    on_upload  = merge(local.entry_size, { account = "entry", timeout = 60 })
    on_message = merge(local.entry_size, { account = "entry", timeout = 60 })
    on_request = merge(local.entry_size, { account = "entry", timeout = 60 })
    # The longest that Cloud Tasks waits for a response.
    worker = merge(var.worker, { account = "worker", timeout = 1800 })
  })
  # Those that run steps, and so may need to reach private addresses.
  step_runners = concat(["worker"], keys(local.python_functions))
  services     = { for name in keys(local.functions) : name => "${local.name}-${replace(name, "_", "-")}" }
  # Cloud Run's deterministic URL, since the worker must be told its own before it exists.
  urls  = { for name, service in local.services : name => "https://${service}-${local.project_number}.${local.region}.run.app" }
  queue = "${local.name}-runs"
  # A list of one or none.
  python_queues = length(local.python_functions) > 0 ? ["${local.name}-python"] : []

  # The fields of headrace.ports.services.Deployment.
  settings = {
    name            = local.name
    alias           = local.deployment
    env             = local.environment_name
    project         = var.project_id
    region          = local.region
    location        = local.needs.location
    state_bucket    = local.state_bucket
    staging_dataset = local.staging_dataset
    queue           = local.queue
    tasks_region    = local.tasks_region
    worker_url      = local.urls.worker
    invoker         = local.emails.invoker
    buckets         = local.buckets
    bucket_prefix   = local.bucket_prefix
    topics          = local.topics
    code_uri        = "gs://${local.code_bucket}/project"
    job_account     = lookup(local.emails, "job", "")
    job_bucket      = join("", local.job_buckets)
    jobs            = local.jobs
    batch_defaults  = local.batch_defaults

    python_functions = { for name, id in local.python_functions : id => local.urls[name] }
    python_queue     = join("", local.python_queues)
  }
  environment = {
    for field, value in local.settings :
    "HEADRACE_${upper(field)}" => try(tostring(value), jsonencode(value))
  }

  secret_variables = { for name in local.needs.environment : name => lookup(merge(local.needs.secret_names, var.environment_secrets), name, name) }
  secrets          = toset(concat(local.needs.secrets, values(local.secret_variables)))

  # A service has a connector or direct egress, never both.
  direct_vpc = var.vpc_connector == null ? var.vpc : null
  vpc_egress = try(var.vpc_connector.all_traffic, var.vpc.all_traffic, false) ? "ALL_TRAFFIC" : "PRIVATE_RANGES_ONLY"
  # Pub/Sub, Cloud Tasks and Cloud Scheduler count as internal, from this project to a run.app URL.
  ingress = {
    all                               = "ALLOW_ALL"
    internal                          = "ALLOW_INTERNAL_ONLY"
    internal-and-cloud-load-balancing = "ALLOW_INTERNAL_AND_GCLB"
  }
}

resource "google_storage_bucket_object" "bundle" {
  for_each = local.functions
  bucket   = google_storage_bucket.code.name
  # A function is built again only when its object's name changes.
  name   = "bundles/${each.key}-${substr(filesha256("${local.build_dir}/bundles/${each.key}.zip"), 0, 16)}.zip"
  source = "${local.build_dir}/bundles/${each.key}.zip"
}

resource "google_cloudfunctions2_function" "this" {
  for_each     = local.functions
  project      = var.project_id
  location     = local.region
  name         = local.services[each.key]
  labels       = local.labels
  kms_key_name = local.regional_key

  build_config {
    runtime           = "python313"
    entry_point       = each.value.account == "job" ? "python_step" : each.key
    service_account   = local.account_ids.builder
    worker_pool       = var.build_worker_pool
    docker_repository = one([for repository in google_artifact_registry_repository.functions : "${local.regional}/repositories/${repository.repository_id}"])

    source {
      storage_source {
        bucket = google_storage_bucket.code.name
        object = google_storage_bucket_object.bundle[each.key].name
      }
    }
  }

  service_config {
    service_account_email            = local.emails[each.value.account]
    available_cpu                    = each.value.cpu
    available_memory                 = each.value.memory
    timeout_seconds                  = each.value.timeout
    min_instance_count               = 0
    max_instance_count               = each.value.max_instances
    max_instance_request_concurrency = each.value.concurrency
    ingress_settings                 = local.ingress[lookup({ on_request = var.api_ingress, on_webhook = var.webhook_ingress }, each.key, "internal")]
    direct_vpc_egress                = contains(local.step_runners, each.key) && local.direct_vpc != null ? "VPC_EGRESS_${local.vpc_egress}" : null
    vpc_connector                    = try(var.vpc_connector.id, null)
    vpc_connector_egress_settings    = var.vpc_connector != null ? local.vpc_egress : null

    environment_variables = merge(local.environment, {
      # Read by functions-framework, whose logs need no rewriting here.
      THREADS          = tostring(each.value.concurrency)
      LOG_EXECUTION_ID = "false"
      # Or the storage client reads each bucket for its traces, which the accounts may not do.
      DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA = "true"
    }, each.value.account == "job" ? { SECRET_VARIABLES = join(" ", keys(local.job_variables)) } : {})

    dynamic "secret_environment_variables" {
      for_each = lookup({ worker = local.secret_variables, job = local.job_variables }, each.value.account, {})
      content {
        key        = secret_environment_variables.key
        project_id = local.project_number
        secret     = secret_environment_variables.value
        version    = "latest"
      }
    }

    dynamic "direct_vpc_network_interface" {
      for_each = contains(local.step_runners, each.key) ? local.direct_vpc[*] : []
      content {
        network    = var.vpc.network
        subnetwork = var.vpc.subnetwork
        tags       = var.vpc.tags
      }
    }
  }

  # A new step's first run must find its roles and files in place.
  depends_on = [
    terraform_data.grants_usable,
    google_cloud_run_v2_job_iam_member.this,
    google_storage_bucket_object.project_file,
  ]
}

# The Cloud Functions API has no field for Cloud SQL, so it is set on the service underneath.
resource "terraform_data" "cloud_sql" {
  count            = length(var.cloud_sql_instances) > 0 ? 1 : 0
  triggers_replace = var.cloud_sql_instances

  provisioner "local-exec" {
    interpreter = [
      "gcloud", "run", "services", "update", local.services.worker,
      "--quiet", "--project=${var.project_id}", "--region=${local.region}",
    ]
    command = "--set-cloudsql-instances=${join(",", var.cloud_sql_instances)}"
  }

  lifecycle {
    replace_triggered_by = [google_cloudfunctions2_function.this["worker"]]
  }
}

resource "google_cloud_tasks_queue" "runs" {
  project  = var.project_id
  location = local.tasks_region
  name     = local.queue

  # A task for which no worker has room would get a 429, which slows the whole queue.
  rate_limits {
    max_concurrent_dispatches = var.worker.max_instances * var.worker.concurrency
    max_dispatches_per_second = 100
  }

  # The sweeper revives a run whose task gave up.
  retry_config {
    max_attempts = 30
    min_backoff  = "2s"
    max_backoff  = "300s"
  }

  depends_on = [google_project_service.base]
}

# Apart from the runs' queue, where a long call would hold one of the worker's places.
resource "google_cloud_tasks_queue" "python" {
  for_each = toset(local.python_queues)
  project  = var.project_id
  location = local.tasks_region
  name     = each.key

  rate_limits {
    max_concurrent_dispatches = var.python.max_instances
  }

  # A task comes again to find an instance, or to learn that its instance has died.
  retry_config {
    max_attempts = 60
    min_backoff  = "2s"
    max_backoff  = "30s"
  }

  depends_on = [google_project_service.base]
}
