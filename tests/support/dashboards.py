"""The dashboards as they are shipped."""

import json
from collections.abc import Iterator
from typing import Any

from .paths import ROOT

DASHBOARDS = {path.stem: json.loads(path.read_text())
              for path in sorted(ROOT.glob("grafana/dashboards/*.json"))}


def panels(dashboard: Any, kind: str = "") -> Iterator[Any]:
    return (panel for panel in dashboard["panels"]
            if panel["type"] != "row" and kind in ("", panel["type"]))


def interpolate(dashboard: Any, query: str, **chosen: str) -> str:
    """Variables that are not chosen are at All."""
    values = {variable["name"]: variable.get("allValue", "")
              for variable in dashboard["templating"]["list"]}
    for name, value in {**values, "__range": "5m", "__rate_interval": "10s", **chosen}.items():
        query = query.replace(f"${name}", value)
    return query
