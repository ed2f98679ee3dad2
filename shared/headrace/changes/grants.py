"""The access that a deployment gives itself, from what Terraform is told."""

from headrace.deploy.needs import needs_of
from headrace.manifest.plan import Manifest

# For each field of Needs, what one of its entries allows.
_WORDING = {
    "datasets": "write dataset {} (roles/bigquery.dataEditor)",
    "read_datasets": "read dataset {} (roles/bigquery.dataViewer)",
    "listens_to": "subscribe to topic {}",
    "publishes_to": "publish to topic {} (roles/pubsub.publisher)",
    "secrets": "read secret {} (roles/secretmanager.secretAccessor)",
    "environment": "read the secret in the variable {}",
    "roles": "{} on the project",
    "composer_projects": "roles/composer.user on project {}",
    "connection_projects": "roles/bigquery.connectionUser on project {}",
    "images": "run image {}",
    "apis": "use the API {}",
}


def grants_of(manifest: Manifest) -> set[str]:
    needs = needs_of(manifest)
    return {
        *(text.format(each) for key, text in _WORDING.items() for each in getattr(needs, key)),
        *(f"give secret {name} to containers" for name in needs.job_secrets.values()),
        *(f"read bucket {name}" for name in needs.buckets),
        *(f"write bucket {name}" for name, is_written in needs.buckets.items() if is_written),
    }
