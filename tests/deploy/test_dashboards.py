"""The dashboards meet Grafana's schema and the rules of its dashboard linter."""

import re

import jsonschema
import pytest

from support.dashboards import DASHBOARDS, panels
from support.schemas import schema

pytestmark = pytest.mark.parametrize("uid", ["klock-fleet", "klock-node", "klock-workloads"])

UNITS = re.compile("none|short|string|s|ops|percentunit|suffix:.+")
SELECTOR = re.compile(r"(\w+\()?\b((?:klock|process)_\w+|up)\b(\{.*?\})?(\[.*?\])?")


def partial(part):
    """Grafana fills in the options that a panel leaves out."""
    if isinstance(part, dict):
        return {key: partial(value) for key, value in part.items() if key != "required"}
    return [partial(item) for item in part] if isinstance(part, list) else part


def variables(uid):
    return {variable["name"]: variable for variable in DASHBOARDS[uid]["templating"]["list"]}


def test_schema(uid):
    whole = schema("dashboard.Dashboard")
    # These two depend on the data source and the kind of panel, and are checked below.
    whole["definitions"]["Dataquery"] = {}
    jsonschema.validate(DASHBOARDS[uid], whole)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**DASHBOARDS[uid], "panels": [{"type": "stat", "titel": ""}]}, whole)

    for panel in panels(DASHBOARDS[uid]):
        jsonschema.validate(panel["options"], partial(schema(f"{panel['type']}.Options")))
        for target in panel["targets"]:
            jsonschema.validate(target, schema("prometheus.Dataquery"))
        config = panel["fieldConfig"]
        customs = [config["defaults"].get("custom")] + [
            {setting["id"].removeprefix("custom."): setting["value"]}
            for override in config["overrides"] for setting in override["properties"]
            if setting["id"].startswith("custom.")]
        for custom in filter(None, customs):
            jsonschema.validate(custom, partial(schema(f"{panel['type']}.FieldConfig")))


def test_linter_rules_for_the_dashboard(uid):
    assert DASHBOARDS[uid]["editable"] is False and "__inputs" not in DASHBOARDS[uid]
    source, *others = variables(uid).values()
    assert source == {"type": "datasource", "name": "datasource", "label": "Data source",
                      "query": "prometheus"}
    assert [variable["label"] for variable in others[:2]] == ["Job", "Instance"]
    assert [variable["allValue"] for variable in others[:2]] == [".+", ".+"]
    for variable in others:
        assert (variable["type"], variable["multi"], variable["refresh"]) == ("query", True, 2)
        assert variable["datasource"]["uid"] == "${datasource}"


def test_linter_rules_for_panels_and_queries(uid):
    for panel in panels(DASHBOARDS[uid]):
        assert panel["title"] and panel["description"] and panel["targets"]
        assert panel["datasource"]["uid"] == "${datasource}"
        assert UNITS.fullmatch(panel["fieldConfig"]["defaults"]["unit"])
        for query in (target["expr"] for target in panel["targets"]):
            selectors = SELECTOR.findall(query)
            assert selectors, query
            for function, metric, matchers, window in selectors:
                assert 'job=~"$job"' in matchers and 'instance=~"$instance"' in matchers, query
                assert function != "rate(" or window == "[$__rate_interval]", query
                assert not metric.endswith("_total") or function in ("rate(", "increase("), query


def test_links_lead_to_variables_that_exist_from_labels_that_exist(uid):
    assert DASHBOARDS[uid]["links"][0]["tags"] == DASHBOARDS[uid]["tags"] == ["klock"]
    count = 0
    for panel in panels(DASHBOARDS[uid]):
        for target, parameters in re.findall(r"'/d/([\w-]+)\?(.*?)'", str(panel["fieldConfig"])):
            count += 1
            for name, label in re.findall(r"var-(\w+)=\$\{[\w.]+\.(\w+)\}", parameters):
                assert name in variables(target)
                assert re.search(rf"by \([^)]*\b{label}\b", panel["targets"][0]["expr"])
    assert count
