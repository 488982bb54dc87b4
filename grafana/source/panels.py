"""Grafana's dashboard JSON, as far as these dashboards use it."""

from string import ascii_uppercase
from typing import Any

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
TAG = "klock"
THREADS = "suffix: threads"  # seconds of waiting per second
# The schema wants all of these in every link.
PLAIN_LINK = {"type": "link", "tags": [], "keepTime": False, "includeVars": False,
              "asDropdown": False, "targetBlank": False, "icon": "", "tooltip": ""}


def link(title: str, uid: str, **variables: str) -> Json:
    """To another dashboard, keeping the time range and the selection but for `variables`."""
    kept = [f"${{{name}:queryparam}}" for name in ["datasource", "job", "instance"]
            if name not in variables]
    given = [f"var-{name}={value}" for name, value in variables.items()]
    url = f"/d/{uid}?" + "&".join(["${__url_time_range}", *kept, *given])
    return {"title": title, "url": url, **PLAIN_LINK}


def target(number: int, query: str, instant: bool = False, **more: str) -> Json:
    return {"refId": ascii_uppercase[number], "expr": query, "instant": instant,
            "range": not instant, **more}


def panel(kind: str, title: str, description: str, size: tuple[int, int], targets: list[Json],
          defaults: Json, options: Json) -> Json:
    return {"type": kind, "title": title, "description": description,
            "gridPos": {"w": size[0], "h": size[1]}, "datasource": DATASOURCE, "targets": targets,
            "fieldConfig": {"defaults": defaults, "overrides": []}, "options": options}


def stat(title: str, description: str, unit: str, query: str, *, width: int = 4,
         orange: float | None = None, red: float | None = None) -> Json:
    steps = [{"color": "green" if orange or red else "text", "value": None}] + [
        {"color": color, "value": value}
        for color, value in [("orange", orange), ("red", red)] if value]
    return panel("stat", title, description, (width, 4), [target(0, query, instant=True)],
                 {"unit": unit, "thresholds": {"mode": "absolute", "steps": steps}},
                 {"graphMode": "none", "reduceOptions": {"calcs": ["lastNotNull"]}})


def graph(title: str, description: str, unit: str, queries: dict[str, str], *, width: int = 12,
          stacked: bool = False, logarithmic: bool = False, empty: str = "No waiting",
          to: Json | None = None) -> Json:
    """`queries` is by legend. `empty` shows in place of "No data"."""
    custom: Json = {"fillOpacity": 40 if stacked else 0, "showPoints": "auto"}
    if stacked:
        custom["stacking"] = {"mode": "normal"}
    if logarithmic:
        custom["scaleDistribution"] = {"type": "log", "log": 10}
    defaults = {"unit": unit, "noValue": empty, "custom": custom,
                **({} if logarithmic else {"min": 0}), **({"links": [to]} if to else {})}
    targets = [target(number, query, legendFormat=legend)
               for number, (legend, query) in enumerate(queries.items())]
    return panel("timeseries", title, description, (width, 10), targets, defaults, {
        "legend": {"showLegend": True, "displayMode": "table", "placement": "bottom",
                   "calcs": ["mean", "max"], "sortBy": "Max", "sortDesc": True},
        "tooltip": {"mode": "multi", "sort": "desc"}})


def heatmap(title: str, description: str, query: str) -> Json:
    targets = [target(0, query, format="heatmap", legendFormat="{{le}}")]
    return panel("heatmap", title, description, (12, 10), targets, {"unit": "ops"}, {
        "calculate": False, "cellGap": 1, "filterValues": {"le": 1e-9}, "yAxis": {"unit": "s"},
        # Short waits outnumber the long ones, which would fade on a linear scale.
        "color": {"mode": "scheme", "scheme": "Oranges", "scale": "exponential", "exponent": 0.2,
                  "steps": 64}})


def row(title: str) -> Json:
    return {"type": "row", "title": title, "collapsed": False, "panels": [],
            "gridPos": {"w": GRID_WIDTH, "h": 1}}


def variable(name: str, selector: str, everything: str = ".+") -> Json:
    return {"type": "query", "name": name, "label": name.capitalize(), "datasource": DATASOURCE,
            "query": f"label_values({selector}, {name})", "refresh": 2, "sort": 1, "multi": True,
            "includeAll": True, "allValue": everything,
            "current": {"text": "All", "value": "$__all"}}


def _lay_out(panels: list[Json]) -> list[Json]:
    """Left to right, then down."""
    x = y = bottom = 0
    for number, each in enumerate(panels, 1):
        place = each["gridPos"]
        if x + place["w"] > GRID_WIDTH:
            x, y = 0, bottom
        each["id"] = number
        place.update(x=x, y=y)
        x, bottom = x + place["w"], max(bottom, y + place["h"])
    return panels


def dashboard(uid: str, title: str, description: str, variables: list[Json],
              panels: list[Json]) -> Json:
    return {
        "uid": uid, "title": title, "description": description, "tags": [TAG], "editable": False,
        "schemaVersion": 39, "graphTooltip": 1, "refresh": "1m",
        "time": {"from": "now-1h", "to": "now"},
        "links": [{**PLAIN_LINK, "type": "dashboards", "title": "Kernel locks", "tags": [TAG],
                   "keepTime": True, "includeVars": True}],
        "annotations": {"list": []},
        "templating": {"list": [
            {"type": "datasource", "name": "datasource", "label": "Data source",
             "query": "prometheus"},
            variable("job", "klock_exporter_build_info"),
            variable("instance", 'klock_exporter_build_info{job=~"$job"}'),
            *variables]},
        "panels": _lay_out(panels),
    }
