# What the build asks for, the names of things, and the APIs.

locals {
  build_dir = coalesce(var.build_dir, path.module)
  needs     = jsondecode(file("${local.build_dir}/headrace.json"))

  environment_name = local.needs.environment_name
  deployment       = coalesce(var.deployment, local.environment_name, "prod")

  # A service account's id has room for 22 characters before its purpose.
  full_name = "${local.needs.name}-${local.deployment}"
  name = (
    can(regex("^[a-z][a-z0-9-]{0,21}$", local.full_name)) && !strcontains(local.full_name, "goog")
    ? local.full_name
    : "hr-${substr(replace(lower(local.full_name), "/goog|[^a-z0-9]/", ""), 0, 12)}-${substr(sha256(local.full_name), 0, 6)}"
  )

  location = lower(local.needs.location)
  region   = coalesce(var.region, lookup({ us = "us-central1", eu = "europe-west1" }, local.location, local.location))
  labels   = merge(var.labels, { headrace-deployment = local.name })

  tasks_region     = coalesce(var.tasks_region, local.region)
  scheduler_region = coalesce(var.scheduler_region, local.region)

  project_number  = var.project_number != null ? var.project_number : terraform_data.project_number[var.project_id].input
  deletion_policy = var.delete_data_on_destroy ? "DELETE" : "ABANDON"

  base_apis = toset([
    for api in [
      "artifactregistry", "bigquery", "cloudbuild", "cloudfunctions", "cloudresourcemanager", "cloudscheduler",
      "cloudtasks", "iam", "logging", "monitoring", "pubsub", "run", "serviceusage", "storage",
    ] : "${api}.googleapis.com"
  ])
  step_apis = setsubtract(concat(
    local.needs.apis,
    length(local.secrets) + length(local.webhook) > 0 ? ["secretmanager.googleapis.com"] : [],
    length(var.cloud_sql_instances) > 0 ? ["sqladmin.googleapis.com"] : [],
    var.vpc != null || local.has_dataproc ? ["compute.googleapis.com"] : [],
    var.vpc_connector != null ? ["vpcaccess.googleapis.com"] : [],
    local.is_encrypted ? ["cloudkms.googleapis.com", "eventarc.googleapis.com"] : [],
    var.manage_iam ? ["workloadidentity.googleapis.com"] : [],
  ), local.base_apis)
  apis = setunion(local.base_apis, local.step_apis)

  # Unknown while a base API is yet to be enabled, which defers a look-up until apply. With
  # `depends_on`, Terraform would also defer it when the APIs only leave its state.
  has_base_apis = alltrue([for api in google_project_service.base : api.id != ""])
}

resource "google_project_service" "base" {
  for_each           = var.enable_apis ? local.base_apis : []
  project            = var.project_id
  service            = each.key
  disable_on_destroy = false
}

# Apart from the base, so that a new step defers no look-up.
resource "google_project_service" "steps" {
  for_each           = var.enable_apis ? local.step_apis : []
  project            = var.project_id
  service            = each.key
  disable_on_destroy = false
}

data "google_project" "this" {
  count      = var.project_number == null ? 1 : 0
  project_id = local.has_base_apis ? var.project_id : null
}

# The first result is kept, so that a deferred look-up leaves no grant's member unknown. Terraform
# would replace such a grant by adding it again and then removing it, which revokes it.
resource "terraform_data" "project_number" {
  for_each = toset(var.project_number == null ? [var.project_id] : [])
  # Read as `input`, since `output` is unknown in the plan that creates this.
  input = data.google_project.this[0].number

  lifecycle {
    ignore_changes = [input]
  }
}

# The first value is kept, so that no other environment's build can be applied to this state.
resource "terraform_data" "environment" {
  count = local.environment_name == "" ? 0 : 1
  input = local.environment_name

  lifecycle {
    ignore_changes = [input]

    postcondition {
      condition     = self.input == local.environment_name
      error_message = "This state is that of the environment ${self.input}, and the build is for ${local.environment_name}. Give each environment a state of its own."
    }
  }
}

# A warning, because both services gain regions.
check "regions" {
  assert {
    condition     = contains(local.needs.scheduling_regions, local.region) || (var.tasks_region != null && var.scheduler_region != null)
    error_message = "Cloud Tasks and Cloud Scheduler may not be offered in ${local.region}. Set `tasks_region` and `scheduler_region` to regions from `gcloud tasks locations list` and `gcloud scheduler locations list`."
  }
}
