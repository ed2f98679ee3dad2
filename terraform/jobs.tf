# One Cloud Run job for each image. The worker gives each execution its command and its time limit.

locals {
  jobs = { for image in local.needs.images : image => "${local.name}-${substr(sha256(image), 0, 10)}" }
  # A list of one or none.
  job_buckets = length(local.jobs) + length(local.needs.python_functions) > 0 ? ["${var.project_id}-${local.name}_jobs"] : []
  job_variables = merge(
    local.needs.job_secrets,
    { for name in local.needs.job_environment : name => local.secret_variables[name] },
  )
  # Under /mnt/headrace, where headrace.adapters.run_jobs expects them.
  mounts = { exchange = one(local.job_buckets), code = local.code_bucket }
}

# Through which a program gets its inputs, and gives its outputs and its log.
resource "google_storage_bucket" "jobs" {
  for_each                    = toset(local.job_buckets)
  project                     = var.project_id
  name                        = each.key
  location                    = upper(local.location)
  labels                      = local.labels
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true

  # Twice as long as a task may run.
  lifecycle_rule {
    action {
      type = "Delete"
    }
    condition {
      age = 14
    }
  }

  soft_delete_policy {
    retention_duration_seconds = 0
  }

  dynamic "encryption" {
    for_each = var.kms_key[*]
    content {
      default_kms_key_name = encryption.value
    }
  }

  depends_on = [terraform_data.keys_usable]
}

resource "google_cloud_run_v2_job" "this" {
  for_each            = local.jobs
  project             = var.project_id
  location            = local.region
  name                = each.value
  labels              = local.labels
  deletion_protection = false

  template {
    task_count = 1

    template {
      service_account = local.emails.job
      encryption_key  = local.regional_key
      # Whether a command runs again is its step's decision.
      max_retries = 0

      containers {
        image   = each.key
        command = ["/bin/sh", "-c"]

        dynamic "env" {
          for_each = local.job_variables
          content {
            name = env.key
            value_source {
              secret_key_ref {
                secret  = env.value
                version = "latest"
              }
            }
          }
        }

        dynamic "volume_mounts" {
          for_each = local.mounts
          content {
            name       = volume_mounts.key
            mount_path = "/mnt/headrace/${volume_mounts.key}"
          }
        }

        resources {
          limits = var.container
        }

        dynamic "volume_mounts" {
          for_each = length(var.cloud_sql_instances) > 0 ? ["cloudsql"] : []
          content {
            name       = "cloudsql"
            mount_path = "/cloudsql"
          }
        }
      }

      dynamic "volumes" {
        for_each = local.mounts
        content {
          name = volumes.key
          gcs {
            bucket    = volumes.value
            read_only = volumes.key == "code"
          }
        }
      }

      dynamic "volumes" {
        for_each = length(var.cloud_sql_instances) > 0 ? ["cloudsql"] : []
        content {
          name = "cloudsql"
          cloud_sql_instance {
            instances = var.cloud_sql_instances
          }
        }
      }

      dynamic "vpc_access" {
        for_each = var.vpc_connector[*]
        content {
          connector = var.vpc_connector.id
          egress    = local.vpc_egress
        }
      }

      dynamic "vpc_access" {
        for_each = local.direct_vpc[*]
        content {
          egress = local.vpc_egress
          network_interfaces {
            network    = var.vpc.network
            subnetwork = var.vpc.subnetwork
            tags       = var.vpc.tags
          }
        }
      }
    }
  }

  # Cloud Run checks at once that the account can read the secrets.
  depends_on = [terraform_data.grants_usable]
}
