# Buckets and datasets.

locals {
  bucket_prefix = "${var.project_id}-${local.name}-"
  # No logical bucket gets a name with _ in this place.
  state_bucket = "${var.project_id}-${local.name}_state"
  code_bucket  = "${var.project_id}-${local.name}_code"

  # Whether the worker writes to each logical bucket.
  bucket_is_written = merge(local.needs.buckets, { for name in var.extra_buckets : name => true })
  buckets = {
    for name in keys(local.bucket_is_written) : name => try(
      var.buckets[name].name,
      local.needs.bucket_names[name],
      # Cloud Storage refuses a name with "google" in it, or with anything much like that.
      regex("^.{2,62}[a-z0-9]$", strcontains(name, "goog") ? "" : "${local.bucket_prefix}${name}"),
      "${substr("${local.bucket_prefix}${replace(name, "/goog(le)?/", "g")}", 0, 56)}-${substr(sha256(name), 0, 6)}",
    )
  }

  staging_dataset = "headrace_staging_${replace(local.name, "-", "_")}"
  # By PROJECT.DATASET. A dataset in another project is never ours to create.
  named_datasets = merge(
    { for name in local.needs.datasets : name => "existing" if strcontains(name, ".") },
    { for name in local.needs.datasets : "${var.project_id}.${name}" => "new" if !strcontains(name, ".") },
    { for name, use in var.datasets : strcontains(name, ".") ? name : "${var.project_id}.${name}" => use },
  )
  # Anyone can read these, and nobody can grant access to them.
  datasets = { for name, use in local.named_datasets : name => use if !contains(local.needs.public_projects, split(".", name)[0]) }

  # Those that only the SQL names. They may not exist yet, or may be someone else's.
  queried_datasets = setsubtract(
    [for name in local.needs.read_datasets : strcontains(name, ".") ? name : "${var.project_id}.${name}"],
    concat(keys(local.datasets), ["${var.project_id}.${local.staging_dataset}"]),
  )
  queried_here      = [for name in local.queried_datasets : split(".", name)[1] if startswith(name, "${var.project_id}.")]
  queried_elsewhere = [for name in local.queried_datasets : name if !startswith(name, "${var.project_id}.")]
}

resource "google_storage_bucket" "data" {
  for_each                    = { for logical, name in local.buckets : logical => name if !contains(keys(var.buckets), logical) }
  project                     = var.project_id
  name                        = each.value
  location                    = upper(local.location)
  labels                      = local.labels
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  deletion_policy             = local.deletion_policy
  force_destroy               = var.delete_data_on_destroy

  # A run reads its event's generation, which may have been overwritten since.
  versioning {
    enabled = true
  }

  lifecycle_rule {
    action {
      type = "Delete"
    }
    condition {
      with_state                 = "ARCHIVED"
      days_since_noncurrent_time = var.keep_overwritten_days
    }
  }

  dynamic "encryption" {
    for_each = var.kms_key[*]
    content {
      default_kms_key_name = encryption.value
    }
  }

  depends_on = [terraform_data.keys_usable]
}

resource "google_storage_bucket" "state" {
  project                     = var.project_id
  name                        = local.state_bucket
  location                    = upper(local.location)
  labels                      = local.labels
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  deletion_policy             = local.deletion_policy
  force_destroy               = var.delete_data_on_destroy

  # Nothing else may expire by age: an old lock or watermark is still the current one.
  lifecycle_rule {
    action {
      type = "Delete"
    }
    condition {
      matches_prefix = ["staging/"]
      age            = 7
    }
  }

  # Or every deleted record and staged file is billed for another week.
  soft_delete_policy {
    retention_duration_seconds = 0
  }

  dynamic "encryption" {
    for_each = var.kms_key[*]
    content {
      default_kms_key_name = encryption.value
    }
  }

  lifecycle {
    precondition {
      condition     = !contains(local.needs.other_environments, sha256(local.deployment))
      error_message = "The deployment ${local.deployment} has the name of an environment for which this was not built. Run `headrace build --env ${local.deployment}`, or set `deployment`."
    }
    # A mistyped name would otherwise get a new, empty bucket or topic in place of the one meant.
    precondition {
      condition     = length(setsubtract(keys(var.buckets), keys(local.buckets))) == 0
      error_message = "`buckets` has a name that no pipeline uses. They use: ${join(", ", keys(local.buckets))}."
    }
    precondition {
      condition     = length(setsubtract(keys(var.topics), keys(local.topics))) == 0
      error_message = "`topics` has a name that no pipeline uses. They use: ${join(", ", keys(local.topics))}."
    }
  }

  depends_on = [terraform_data.keys_usable]
}

# Holds only what Terraform put there, and no function can write to it.
resource "google_storage_bucket" "code" {
  project                     = var.project_id
  name                        = local.code_bucket
  location                    = upper(local.region)
  labels                      = local.labels
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true

  dynamic "encryption" {
    for_each = local.regional_key[*]
    content {
      default_kms_key_name = encryption.value
    }
  }

  depends_on = [terraform_data.keys_usable]
}

resource "google_storage_bucket_object" "project_file" {
  for_each       = toset(local.needs.files)
  bucket         = google_storage_bucket.code.name
  name           = "project/${each.key}"
  source         = "${local.build_dir}/files/${each.key}"
  source_md5hash = filemd5("${local.build_dir}/files/${each.key}")
}

resource "google_bigquery_dataset" "data" {
  for_each                   = toset([for name, use in local.datasets : name if use == "new"])
  project                    = split(".", each.key)[0]
  dataset_id                 = split(".", each.key)[1]
  location                   = local.needs.location
  labels                     = local.labels
  deletion_policy            = local.deletion_policy
  delete_contents_on_destroy = var.delete_data_on_destroy

  dynamic "default_encryption_configuration" {
    for_each = var.kms_key[*]
    content {
      kms_key_name = var.kms_key
    }
  }

  depends_on = [terraform_data.keys_usable]
}

resource "google_bigquery_dataset" "staging" {
  project                     = var.project_id
  dataset_id                  = local.staging_dataset
  description                 = "Headrace's temporary tables."
  location                    = local.needs.location
  labels                      = local.labels
  default_table_expiration_ms = 3 * 24 * 3600 * 1000
  delete_contents_on_destroy  = true

  dynamic "default_encryption_configuration" {
    for_each = var.kms_key[*]
    content {
      kms_key_name = var.kms_key
    }
  }

  depends_on = [terraform_data.keys_usable]
}
