variable "project_id" {
  description = "The Google Cloud project."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,28}[a-z0-9]$", var.project_id))
    error_message = "Give the project's id, such as acme-data, and not its name or number."
  }
}

variable "project_number" {
  description = "The project's number. It is looked up if not given, and the first plan then shows no URLs."
  type        = string
  default     = null
}

variable "deployment" {
  description = "Tells this deployment from others of the same pipelines. Part of every name. Default: the build's environment, or else prod."
  type        = string
  default     = null

  validation {
    condition     = var.deployment == null || can(regex("^[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?$", var.deployment))
    error_message = "Use up to 32 lower-case letters, digits and -."
  }
}

variable "region" {
  description = "Of the functions and the jobs. Default: one in the location of headrace.yaml."
  type        = string
  default     = null
}

variable "tasks_region" {
  description = "Of the Cloud Tasks queue. Default: `region`."
  type        = string
  default     = null
}

variable "scheduler_region" {
  description = "Of the Cloud Scheduler jobs. Default: `region`."
  type        = string
  default     = null
}

variable "build_dir" {
  description = "The folder that `headrace build` wrote. Default: this module's own."
  type        = string
  default     = null
}

variable "buckets" {
  description = "Existing buckets, by their logical names. All others are created."
  type        = map(object({ name = string, project = optional(string) }))
  default     = {}

  validation {
    condition     = alltrue([for bucket in var.buckets : can(regex("^[a-z0-9][a-z0-9._-]+$", bucket.name))])
    error_message = "Give a bucket's bare name, without gs:// or a folder."
  }
}

variable "extra_buckets" {
  description = "Logical buckets that only a template names, so that the build cannot see them."
  type        = set(string)
  default     = []
}

variable "keep_overwritten_days" {
  description = "How long a created bucket keeps a file that was overwritten or deleted."
  type        = number
  default     = 30

  validation {
    condition     = var.keep_overwritten_days >= 7
    error_message = "Keep them for 7 days at least: an event may be that late, and reads its own generation."
  }
}

variable "datasets" {
  description = "By DATASET or PROJECT.DATASET: \"existing\" to write to it, \"read\" to read it, or \"new\"."
  type        = map(string)
  default     = {}

  validation {
    condition = alltrue([
      for name, use in var.datasets : contains(["new", "existing", "read"], use) && can(regex("^([a-z0-9-]+\\.)?\\w+$", name))
    ])
    error_message = "Write it like {raw = \"existing\", \"other-project.crm\" = \"read\", marts = \"new\"}."
  }
}

variable "topics" {
  description = "Existing topics, as projects/PROJECT/topics/TOPIC, by their names in the pipelines."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for id in var.topics : can(regex("^projects/[^/]+/topics/[^/]+$", id))])
    error_message = "Write a topic as projects/PROJECT/topics/TOPIC."
  }
}

variable "environment_secrets" {
  description = "The Secret Manager secret behind each {env: NAME}. Default: the secret called NAME."
  type        = map(string)
  default     = {}
}

variable "callers" {
  description = "Who may call the HTTP API, each as user:, group: or serviceAccount: and an address."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.callers : can(regex("^(user|group|serviceAccount):.+@", member))])
    error_message = "Nothing is public. Write each caller like group:data@example.com."
  }
}

variable "operators" {
  description = "Who may use `headrace --deployment`, written as callers are."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.operators : can(regex("^(user|group|serviceAccount):.+@", member))])
    error_message = "Nothing is public. Write each operator like group:data@example.com."
  }
}

variable "worker_roles" {
  description = "Further project roles of the worker."
  type        = set(string)
  default     = []

  validation {
    condition     = length(setintersection(var.worker_roles, ["roles/owner", "roles/editor"])) == 0
    error_message = "Name the roles that the steps need, and not owner or editor."
  }
}

variable "job_roles" {
  description = "Further project roles of the account that runs Dataproc batches and containers."
  type        = set(string)
  default     = []

  validation {
    condition     = length(setintersection(var.job_roles, ["roles/owner", "roles/editor"])) == 0
    error_message = "Name the roles that the jobs need, and not owner or editor."
  }
}

variable "worker" {
  description = "The size of a worker, how many runs it advances at once, and how many there may be."
  type = object({
    cpu           = optional(string, "1")
    memory        = optional(string, "2Gi")
    concurrency   = optional(number, 3)
    max_instances = optional(number, 10)
  })
  default = {}
}

variable "container" {
  description = "The size of a container that a `command` step runs."
  type        = object({ cpu = optional(string, "1"), memory = optional(string, "2Gi") })
  default     = {}
}

variable "python" {
  description = "The size of the functions that run `python` steps. An instance runs one step at a time."
  type = object({
    cpu           = optional(string, "1")
    memory        = optional(string, "2Gi")
    max_instances = optional(number, 10)
  })
  default = {}
}

variable "vpc" {
  description = "The subnet through which the worker, containers and Dataproc batches reach private addresses, or all."
  type = object({
    network     = string
    subnetwork  = string
    tags        = optional(list(string))
    all_traffic = optional(bool, false)
  })
  default = null
}

variable "vpc_connector" {
  description = "A Serverless VPC Access connector for all functions and containers, which then do not use `vpc`."
  type        = object({ id = string, all_traffic = optional(bool, false) })
  default     = null

  validation {
    condition     = var.vpc_connector == null || can(regex("^projects/[^/]+/locations/[^/]+/connectors/[^/]+$", var.vpc_connector.id))
    error_message = "Write its id as projects/PROJECT/locations/REGION/connectors/NAME."
  }
}

variable "api_ingress" {
  description = "From where the HTTP API takes requests. The other functions take only internal ones."
  type        = string
  default     = "all"

  validation {
    condition     = contains(["all", "internal", "internal-and-cloud-load-balancing"], var.api_ingress)
    error_message = "Choose all, internal or internal-and-cloud-load-balancing."
  }
}

variable "build_worker_pool" {
  description = "The private Cloud Build pool that builds the functions."
  type        = string
  default     = null

  validation {
    condition     = var.build_worker_pool == null || can(regex("^projects/[^/]+/locations/[^/]+/workerPools/[^/]+$", var.build_worker_pool))
    error_message = "Write it as projects/PROJECT/locations/REGION/workerPools/NAME."
  }
}

variable "kms_key" {
  description = "The Cloud KMS key of created buckets, topics, datasets, functions and jobs, in the location of headrace.yaml."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key == null || can(regex("^projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+$", var.kms_key))
    error_message = "Write it as projects/PROJECT/locations/LOCATION/keyRings/RING/cryptoKeys/KEY, without a version."
  }
}

variable "regional_kms_key" {
  description = "The key of what lies in `region`, where that is not the location of headrace.yaml. Default: `kms_key`."
  type        = string
  default     = null

  validation {
    condition     = var.regional_kms_key == null || can(regex("^projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+$", var.regional_kms_key))
    error_message = "Write it as projects/PROJECT/locations/REGION/keyRings/RING/cryptoKeys/KEY, without a version."
  }

  validation {
    condition     = var.regional_kms_key == null || var.kms_key != null
    error_message = "It covers only functions and jobs. Set `kms_key` too, for the data."
  }
}

variable "service_accounts" {
  description = "The addresses of existing accounts, by purpose: entry, worker, invoker, builder, job, webhook. All others are created."
  type        = map(string)
  default     = {}

  validation {
    condition     = length(setsubtract(keys(var.service_accounts), ["entry", "worker", "invoker", "builder", "job", "webhook"])) == 0
    error_message = "The purposes are entry, worker, invoker, builder, job and webhook."
  }

  validation {
    condition     = alltrue([for email in var.service_accounts : can(regex("^[^:@/ ]+@[^@/ ]+\\.gserviceaccount\\.com$", email))])
    error_message = "Give each account's bare address, such as etl@acme-data.iam.gserviceaccount.com."
  }
}

variable "webhook_ingress" {
  description = "From where on_webhook accepts requests: all, or internal-and-cloud-load-balancing."
  type        = string
  default     = "all"

  validation {
    condition     = contains(["all", "internal-and-cloud-load-balancing"], var.webhook_ingress)
    error_message = "Give all or internal-and-cloud-load-balancing."
  }
}

variable "enable_apis" {
  description = "Whether to enable the APIs. If not, the output `manual_setup` lists them."
  type        = bool
  default     = true
}

variable "manage_iam" {
  description = "Whether to grant roles, and to create custom roles and service agents. If not, the output `manual_setup` lists them."
  type        = bool
  default     = true
}

variable "iam_wait_seconds" {
  description = "How long new grants get to take effect before anything depends on them. With 0, `sleep` is not run."
  type        = number
  default     = 90

  validation {
    condition     = can(regex("^[0-9]+$", var.iam_wait_seconds))
    error_message = "Give a whole number of seconds, or 0."
  }
}

variable "cloud_sql_instances" {
  description = "As PROJECT:REGION:INSTANCE. Each gets a socket under /cloudsql/. Applying then needs gcloud."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.cloud_sql_instances : can(regex("^[a-z0-9-]+:[a-z0-9-]+:[a-z0-9-]+$", name))])
    error_message = "Give each instance's connection name: PROJECT:REGION:INSTANCE."
  }
}

variable "alert_emails" {
  description = "Who is told of failed runs and dead letters."
  type        = set(string)
  default     = []
}

variable "notification_channels" {
  description = "Existing Cloud Monitoring channels that are told too."
  type        = list(string)
  default     = []
}

variable "labels" {
  description = "Added to everything that takes labels."
  type        = map(string)
  default     = {}
}

variable "delete_data_on_destroy" {
  description = "Delete created buckets and datasets with all they hold, instead of leaving them."
  type        = bool
  default     = false
}
