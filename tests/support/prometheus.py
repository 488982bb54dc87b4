"""Debian's Prometheus, on loopback: the stable release's 2, or the unstable one's 3."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from . import unstable
from .exporter import http_get, is_up
from .node import free_port
from .process import LocalProcess
from .scrape import Sample
from .tools import need
from .waiting import wait_for

MODES = ["classic", "native"]


class Prometheus:
    """Scrapes `targets` (host:port) as the job klock_exporter. Its first scrape takes about 6 s.

    `job` adds to that scrape configuration, and `config` to the top level.
    """

    def __init__(self, folder: Path, targets: Sequence[str], mode: str = "classic",
                 interval: str = "500ms", job: dict[str, Any] | None = None,
                 config: dict[str, Any] | None = None, flags: Sequence[str] = (),
                 version: int = 2) -> None:
        assert mode in MODES
        self.mode = mode
        self.version = version
        self.port = free_port()
        folder.mkdir(parents=True, exist_ok=True)
        # From 3.8 on, a setting takes the place of the feature flag.
        if mode == "native" and version > 2 and unstable.version("prometheus") >= (3, 8):
            job = {"scrape_native_histograms": True, **(job or {})}
        (folder / "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "scrape_configs": [{"job_name": "klock_exporter", "honor_labels": True,
                                "static_configs": [{"targets": list(targets)}], **(job or {})}],
            **(config or {}),
        }))
        self.process = LocalProcess([*self._command(folder), *flags])

    def _command(self, folder: Path) -> list[str]:
        return [need("prometheus") if self.version == 2 else unstable.program("prometheus"),
                f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data",
                f"--web.listen-address=127.0.0.1:{self.port}",
                *["--enable-feature=native-histograms"] * (self.mode == "native")]

    def api(self, path: str, **parameters: object) -> Any:
        def ready() -> bool:
            assert self.process.status is None, self.process.errors
            return is_up(self.port, "/-/ready")

        wait_for(ready, "Prometheus to be ready")
        return http_get(self.port, f"/api/v1/{path}?{urlencode(parameters)}").json()["data"]

    def query(self, expression: str) -> list[Sample]:
        """An instant vector. A native histogram's value here is its count."""
        return [Sample(row["metric"],
                       float(row["value"][1] if "value" in row else row["histogram"][1]["count"]))
                for row in self.api("query", query=expression)["result"]]

    def alerts(self) -> list[Any]:
        """Pending and firing."""
        return list(self.api("alerts")["alerts"])

    def rules(self) -> list[Any]:
        return [rule for group in self.api("rules")["groups"] for rule in group["rules"]]

    def wait_for(self, expression: str, timeout: float = 60) -> list[Sample]:
        """The expression's first result that is not empty."""
        return wait_for(lambda: self.query(expression), expression, timeout, pause=0.2)

    def __enter__(self) -> "Prometheus":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
