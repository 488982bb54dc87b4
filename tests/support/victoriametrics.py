"""VictoriaMetrics and its vmalert, on loopback."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import unstable
from .exporter import http_get
from .node import free_port
from .process import LocalProcess
from .prometheus import Prometheus


class VictoriaMetrics(Prometheus):
    """Takes the same `job` and `config` as Prometheus, with rules and one Alertmanager."""

    def __init__(self, folder: Path, targets: Sequence[str], job: dict[str, Any],
                 config: dict[str, Any]) -> None:
        settings = config["global"]
        [alerting] = config["alerting"]["alertmanagers"]
        super().__init__(folder, targets, job=job, config={
            "global": {"scrape_interval": settings["scrape_interval"]}})
        self.alert_port = free_port()
        self.vmalert = LocalProcess([
            unstable.program("vmalert"), f"-httpListenAddr=127.0.0.1:{self.alert_port}",
            *[f"-{use}.url=http://127.0.0.1:{self.port}" for use in ["datasource", "remoteWrite"]],
            f"-notifier.url=http://{alerting['static_configs'][0]['targets'][0]}",
            *[f"-rule={path}" for path in config["rule_files"]],
            *[f"-external.label={name}={value}"
              for name, value in settings["external_labels"].items()],
            f"-evaluationInterval={settings['evaluation_interval']}", "-rule.evalDelay=3s"])

    def _command(self, folder: Path) -> list[str]:
        # By default, queries do not see the last 30 s, and answers are cached.
        return [unstable.program("victoria-metrics"), f"-httpListenAddr=127.0.0.1:{self.port}",
                f"-promscrape.config={folder}/prometheus.yml", f"-storageDataPath={folder}/data",
                "-search.latencyOffset=3s", "-search.disableCache"]

    def api(self, path: str, **parameters: object) -> Any:
        if path not in ("alerts", "rules"):
            return super().api(path, **parameters)
        assert self.vmalert.status is None, self.vmalert.errors
        return http_get(self.alert_port, f"/api/v1/{path}").json()["data"]

    def __exit__(self, *_: object) -> None:
        self.vmalert.kill()
        super().__exit__()
