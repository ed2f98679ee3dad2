# What the command line reads. It is written after the functions, so it describes what is running.
resource "google_storage_bucket_object" "record" {
  bucket       = google_storage_bucket.code.name
  name         = "deployment.json"
  content_type = "application/json"
  content = jsonencode({
    format   = 1
    settings = local.settings
    apis     = local.apis
    grants   = local.grant_list
  })
  depends_on = [google_cloudfunctions2_function.this]
}

# Copied as a file, because Terraform would sort its keys, and columns have an order.
resource "google_storage_bucket_object" "manifest" {
  bucket         = google_storage_bucket.code.name
  name           = "manifest.json"
  content_type   = "application/json"
  source         = "${local.build_dir}/manifest.json"
  source_md5hash = filemd5("${local.build_dir}/manifest.json")
  depends_on     = [google_cloudfunctions2_function.this]
}

output "address" {
  description = "Save it as deployments/NAME.json, and commands take --deployment NAME."
  value       = { project = var.project_id, bucket = google_storage_bucket_object.record.bucket }
}

output "api_url" {
  description = "The HTTP API."
  value       = local.urls.on_request
}

output "webhook_urls" {
  description = "The URL of each pipeline's webhook, to give to its sender."
  value       = { for name in keys(local.needs.webhooks) : name => "${local.urls["on_webhook"]}/webhooks/${name}" }
}

output "buckets" {
  description = "The real name of each logical bucket."
  value       = local.buckets
}

output "topics" {
  description = "The id of each topic that the pipelines name."
  value       = local.topics
}

output "service_accounts" {
  description = "The address of each account, to grant it access elsewhere."
  value       = local.emails
}

output "manual_setup" {
  description = "What Terraform leaves to an administrator, or to the owner of another project."
  value = {
    apis           = [for api in local.apis : api if !var.enable_apis]
    service_agents = [for service in local.agents : "${service}.googleapis.com" if !var.manage_iam]
    custom_roles   = { for role, permissions in local.custom_roles : role => permissions if !var.manage_iam }
    grants         = concat([for grant in local.grant_list : grant if !var.manage_iam], local.outside_grants)
  }
}
