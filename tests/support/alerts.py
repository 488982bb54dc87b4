"""The shipped rules in Debian's Prometheus, with Alertmanager and a webhook behind it."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from .node import free_port
from .paths import ROOT
from .process import LocalProcess
from .prometheus import Prometheus
from .tools import need

RULES = ROOT / "deploy/prometheus/rules.yml"


def start_webhook(stack: ExitStack, alerts: list[Any]) -> str:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            alerts.extend(json.loads(body)["alerts"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def start_alertmanager(stack: ExitStack, folder: Path, webhook: str,
                       inhibit_rules: Sequence[Any] = ()) -> str:
    address = f"127.0.0.1:{free_port()}"
    (folder / "alertmanager.yml").write_text(json.dumps({
        "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s"},
        "inhibit_rules": inhibit_rules,
        "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook}]}]}))
    stack.enter_context(LocalProcess([
        need("prometheus-alertmanager"), f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alerts", f"--web.listen-address={address}",
        "--cluster.listen-address="]))
    return address


@contextmanager
def alerting(folder: Path, target: str) -> Iterator[tuple[Prometheus, list[Any]]]:
    """Gives the server that scrapes `target`, and a list that grows as the webhook hears alerts."""
    alerts: list[Any] = []
    with ExitStack() as stack:
        alertmanager = start_alertmanager(stack, folder, start_webhook(stack, alerts))
        server = Prometheus(folder / "prometheus", [target], interval="1s", config={
            "rule_files": [str(RULES)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        })
        yield stack.enter_context(server), alerts
