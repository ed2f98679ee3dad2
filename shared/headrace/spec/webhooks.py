"""How a `webhook` trigger knows its sender."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from headrace.manifest.plan import Signature
from headrace.manifest.renames import Renames, renamed
from headrace.spec.base import ONE_OR_MORE, Model, named
from headrace.spec.secrets import SecretName

_Header = Annotated[str, named(r"[A-Za-z0-9-]{1,100}", "write a header's name, like X-Signature")]

_PROVIDERS = {
    "github": {
        "header": "X-Hub-Signature-256",
        "prefix": "sha256=",
        "id_header": "X-GitHub-Delivery",
    },
    "stripe": {"header": "Stripe-Signature"},
    "shopify": {
        "header": "X-Shopify-Hmac-Sha256",
        "encoding": "base64",
        "id_header": "X-Shopify-Webhook-Id",
    },
}


class Signed(Model):
    secret: Annotated[list[SecretName], ONE_OR_MORE, Field(min_length=1, max_length=2)]
    """The name of the signing secret in Secret Manager. During a rotation, a list of two."""


class HmacSigned(Signed):
    header: _Header
    """The header that has the signature of the body."""
    algorithm: Literal["sha1", "sha256", "sha384", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: str = ""
    """What stands before the signature, such as sha256=."""
    id_header: _Header | None = None
    """The header that has the delivery's id. Without it, equal bodies count as one event."""


class VerifySpec(Model):
    github: Signed | None = None
    stripe: Signed | None = None
    shopify: Signed | None = None
    hmac: HmacSigned | None = None

    @model_validator(mode="after")
    def _has_one_sender(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of github, stripe, shopify and hmac, with its `secret`.")
        return self

    def signature(self, renames: Renames) -> Signature:
        [(provider, given)] = self.model_dump(exclude_none=True).items()
        secrets = tuple(renamed(name, renames.secrets) for name in given.pop("secret"))
        return Signature(provider=provider, secrets=secrets, **_PROVIDERS.get(provider, given))
