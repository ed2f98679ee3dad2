"""Mail, Slack, Airflow and Pub/Sub, which keep what they are given and send nothing."""

import email
import email.policy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from headrace.ports.airflow import DagRun, Server
from headrace.ports.messengers import SmtpServer
from headrace.ports.publisher import ID_ATTRIBUTE

type Record = dict[str, Any]


class Captures:
    """It is the Mailer, the Chat, the Airflow and the Publisher of a test."""

    def __init__(self, deliver: Callable[[str, bytes, Mapping[str, str]], str]) -> None:
        """`deliver` hands a message on to the project's own pipelines."""
        self._deliver = deliver
        # By the kind of step that sends them.
        self.sent: dict[str, list[Record]] = {
            k: [] for k in ("email", "slack", "composer", "publish")
        }
        self._dag_runs: dict[tuple[str, str], DagRun] = {}

    @contextmanager
    def connect(self, server: SmtpServer, sender: str) -> Iterator["_MailSession"]:
        yield _MailSession(self.sent["email"])

    def post(self, webhook: str, text: str, message_id: str) -> None:
        self.sent["slack"].append({"text": text})

    def publish(self, topic: str, data: bytes, attributes: Mapping[str, str]) -> str:
        own = {name: value for name, value in attributes.items() if name != ID_ATTRIBUTE}
        body = msgspec.json.Decoder(float_hook=Decimal).decode(data)
        self.sent["publish"].append({"topic": topic, "data": body, "attributes": own})
        return self._deliver(topic, data, attributes)

    def is_paused(self, server: Server, dag: str) -> bool:
        return False

    def trigger(
        self,
        server: Server,
        dag: str,
        run_id: str,
        conf: Mapping[str, object],
        logical_date: datetime | None = None,
    ) -> DagRun:
        if (dag, run_id) not in self._dag_runs:
            self._dag_runs[dag, run_id] = DagRun("success", f"{server.url}/dags/{dag}")
            self.sent["composer"].append({"dag": dag, "conf": msgspec.to_builtins(conf)})
        return self._dag_runs[dag, run_id]

    def find(self, server: Server, dag: str, run_id: str) -> DagRun | None:
        return self._dag_runs.get((dag, run_id))

    def fail(self, server: Server, dag: str, run_id: str) -> None:
        """Every DAG run has succeeded by now."""


class _MailSession:
    max_bytes = None

    def __init__(self, sent: list[Record]) -> None:
        self._sent, self._recipients = sent, list[str]()

    def address(self, recipients: Sequence[str]) -> dict[str, str]:
        self._recipients = list(recipients)
        return {}

    def send(self, message: bytes) -> None:
        mail: Any = email.message_from_bytes(message, policy=email.policy.default)
        to, cc = (
            [each.addr_spec for each in mail[header].addresses] if header in mail else []
            for header in ("To", "Cc")
        )
        files = {part.get_filename(): part for part in mail.iter_attachments()}
        self._sent.append(
            {
                "to": to,
                "cc": cc,
                "bcc": [each for each in self._recipients if each not in to + cc],
                "subject": str(mail["Subject"]),
                "body": mail.get_body().get_content().replace("\r\n", "\n").strip(),
                "attachments": {k: part.get_payload(decode=True) for k, part in files.items()},
            }
        )
