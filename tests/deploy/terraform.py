"""The real Terraform and Google provider, with no way to reach Google."""

import json
import os
import shutil
import subprocess

from headrace.ports.services import Deployment
from tests.harness.programs import conda_environment

PROJECT = {"project_id": "acme-data", "project_number": "123456789012"}


class Terraform:
    # The first root of this process. The others copy what `init` made there.
    _initialised = None

    def __init__(self, root):
        self.root = root
        self._prefix = conda_environment(
            "terraform", "terraform=1.15", "terraform-provider-google=7.33", "tflint"
        )
        if (root / ".terraform").exists():
            return
        if first := Terraform._initialised:
            shutil.copytree(first / ".terraform", root / ".terraform", symlinks=True)
            shutil.copy(first / ".terraform.lock.hcl", root)
        else:
            self("init", f"-plugin-dir={self._prefix / 'plugins'}")
            Terraform._initialised = root

    def __call__(self, *arguments, program="terraform", status=0):
        # With a token the provider looks for no credentials, and the tests' proxy is closed.
        offline = {"GOOGLE_OAUTH_ACCESS_TOKEN": "none", "TF_CLI_CONFIG_FILE": os.devnull}
        result = subprocess.run(
            [self._prefix / "bin" / program, *arguments],
            cwd=self.root,
            env=os.environ | offline,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stdout[-5000:] + result.stderr
        return result.stderr if status else result.stdout

    def plan(self, **variables):
        (self.root / "given.tfvars.json").write_text(json.dumps(variables))
        printed = self("plan", "-var-file=given.tfvars.json", "-out=plan", "-no-color")
        return Plan(json.loads(self("show", "-json", "plan")) | {"printed": printed})


class Plan:
    def __init__(self, shown):
        self.shown, planned = shown, shown["planned_values"]
        resources = planned["root_module"]["resources"]
        self.resources = [each for each in resources if each["mode"] == "managed"]
        self.outputs = {name: each.get("value") for name, each in planned["outputs"].items()}

    @property
    def settings(self):
        return Deployment.from_environment(self.function("worker")["environment_variables"])

    @property
    def warnings(self):
        return " ".join(self.shown["printed"].partition("Warning:")[2].split())

    @property
    def pauses(self):
        """The names of the resources that run a command to wait for grants."""
        declared = self.shown["configuration"]["root_module"]["resources"]
        pausing = {
            each["address"] for each in declared if "iam_wait" in str(each.get("provisioners"))
        }
        return {
            each["name"] for each in self.resources if f"{each['type']}.{each['name']}" in pausing
        }

    def waits_for(self, address):
        """All that the resource's `depends_on` puts before it, directly or not."""
        declared = self.shown["configuration"]["root_module"]["resources"]
        [before] = [each.get("depends_on", []) for each in declared if each["address"] == address]
        return set(before).union(*map(self.waits_for, before))

    def all(self, kind):
        return [each["values"] for each in self.resources if each["type"] == f"google_{kind}"]

    def one(self, kind, **wanted):
        [found] = [each for each in self.all(kind) if wanted.items() <= each.items()]
        return found

    def function(self, name):
        functions = self.all("cloudfunctions2_function")
        [found] = [each for each in functions if each["name"].endswith(name.replace("_", "-"))]
        return found | found["service_config"][0]

    def url(self, name):
        function = self.function(name)
        number = PROJECT["project_number"]
        return f"https://{function['name']}-{number}.{function['location']}.run.app"

    def grants(self):
        """Each as its member, its role, and the name of what it is on."""
        targets = ("bucket", "dataset_id", "topic", "subscription", "secret_id", "name")
        targets += ("crypto_key_id",)
        found = set()
        for values in (each["values"] for each in self.resources if "role" in each["values"]):
            keys = (*targets, "service_account_id", "project")
            target = next(values[key] for key in keys if values.get(key)).rpartition("/")[2]
            keys = ("member", "user_by_email", "group_by_email")
            # A storage agent's address is not known before apply.
            member = next((values[key] for key in keys if values.get(key)), "unknown")
            for each in values.get("members", [member]) or ():
                found.add((each.rpartition(":")[2], values["role"].removeprefix("roles/"), target))
        return found

    def access_of(self, email):
        return {(role, target) for member, role, target in self.grants() if member == email}
