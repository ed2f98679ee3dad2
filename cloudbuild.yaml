# Lints and tests Headrace, builds the project in _PROJECT_DIR, and plans and applies it.
# docs/deploy.md says how to run it.
substitutions:
  _PROJECT_DIR: examples/shop
  _DEPLOYMENT: prod
  # The environment of headrace.yaml to build, if any.
  _ENV: ""
  # The bucket of Terraform's state, unless the project's own backend says where that is.
  _STATE_BUCKET: ${PROJECT_ID}-terraform
  # "false" stops after the plan, as for a pull request.
  _APPLY: "true"

steps:
  - id: lint
    name: python:3.13
    script: make lint

  - id: test
    name: python:3.13
    script: make test

  - id: build
    name: python:3.13
    script: |
      #!/bin/sh -eu
      cd "$_PROJECT_DIR"
      HEADRACE_ENV="${_ENV:-}" /workspace/.venv/bin/headrace build --out /workspace/build
      if [ -f "deployments/$_DEPLOYMENT.tfvars" ]; then
        cp "deployments/$_DEPLOYMENT.tfvars" /workspace/build/terraform.tfvars
      fi
      # Terraform allows one backend, and the project may have declared it.
      if ! grep -Eq '^([^#/]*[{[:space:]])?(backend +"|cloud +\{)' /workspace/build/*.tf; then
        printf 'terraform {\n  backend "gcs" {}\n}\n' > /workspace/build/cloudbuild_backend.tf
      fi
      if [ -f "deployments/$_DEPLOYMENT.tfbackend" ]; then
        cp "deployments/$_DEPLOYMENT.tfbackend" /workspace/build/state.tfbackend
      elif grep -hv '^ *[#/]' /workspace/build/*.tf | tr -d '[:space:]' | grep -qF 'backend"gcs"{}'; then
        printf 'bucket = "%s"\nprefix = "%s"\n' "$_STATE_BUCKET" "$_DEPLOYMENT" \
          > /workspace/build/state.tfbackend
      fi

  - id: plan
    name: hashicorp/terraform:1.15
    dir: build
    script: |
      #!/bin/sh -eu
      if [ -f state.tfbackend ]; then set -- -backend-config=state.tfbackend; fi
      terraform init "$@"
      terraform plan -out=plan -var="deployment=$_DEPLOYMENT" \
        -var="project_id=$PROJECT_ID" -var="project_number=$PROJECT_NUMBER"

  # In Google's image, since attaching Cloud SQL calls gcloud.
  - id: copy-terraform
    name: hashicorp/terraform:1.15
    script: cp /bin/terraform /workspace/.tools/terraform

  - id: apply
    name: gcr.io/google.com/cloudsdktool/google-cloud-cli:stable
    dir: build
    script: |
      #!/bin/sh -eu
      if [ "$_APPLY" = true ]; then /workspace/.tools/terraform apply plan; fi

timeout: 3600s
options:
  automapSubstitutions: true
  dynamicSubstitutions: true
  logging: CLOUD_LOGGING_ONLY
  env: [TF_INPUT=0, TF_IN_AUTOMATION=1]
