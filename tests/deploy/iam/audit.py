"""Judging a plan's grants: enough for every request, and none without a use."""

from tests.deploy.iam.policy import Need
from tests.deploy.iam.reasons import declared_for_users_code, reason_for
from tests.deploy.iam.traffic import Traffic


class Audit:
    """`people` says of each operator's and caller's address which of the two it is."""

    def __init__(self, manifest, plan, people=()):
        self.settings = settings = plan.settings
        self.accounts = plan.outputs["service_accounts"]
        self.entry, self.worker = self.accounts["entry"], self.accounts["worker"]
        self._holders = {email: name for name, email in self.accounts.items()} | dict(people)
        traffic, own = Traffic(manifest, settings), f"projects/{settings.project}/"
        self.needs = {self.entry: traffic.entry(), self.worker: traffic.worker()}
        if "webhook" in self.accounts:
            self.needs[self.accounts["webhook"]] = traffic.webhook()
        # Anyone may read a public dataset, and those of other projects are their owners' to open.
        left = [grant["resource"] for grant in plan.outputs["manual_setup"]["grants"]]
        elsewhere = ["projects/{}/datasets/{}/".format(*name.split(".")) for name in left]
        assert not any(name.startswith(own) for name in elsewhere)
        self.needs[self.worker] = {
            need
            for need in self.needs[self.worker]
            if not need.resource.startswith(("projects/bigquery-public-data/", *elsewhere))
        }
        self._declared = declared_for_users_code(manifest, settings, self.worker)

    def lacking(self, policy):
        refused = {
            (member, need)
            for member, needs in self.needs.items()
            for need in policy.refused(member, needs)
        }
        return refused | (self._declared - policy.grants)

    def spare(self, policy):
        """The grants of the functions' accounts that can go without a fault."""
        held = set().union(*map(policy.held_by, self.needs))
        return {grant for grant in held if not self.lacking(policy.without(grant))}

    def unexplained(self, policy):
        return {
            grant
            for grant in policy.grants
            if grant.member not in self.needs and not reason_for(grant, self._holder(grant.member))
        }

    def on_state(self, policy):
        """Every permission that any role has on objects, on the bucket of run records."""
        bucket = f"projects/_/buckets/{self.settings.state_bucket}"
        permissions = {name for role in policy.roles.values() for name in role}
        return {Need(name, bucket) for name in permissions if name.startswith("storage.")}

    def _holder(self, member):
        return self._holders.get(member) or member.rpartition("@")[2].partition(".")[0]
