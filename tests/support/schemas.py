"""JSON schemas of Grafana's dashboards and the Prometheus Operator's resources.

Both are derived from the TypeScript types that npm has for them, and forbid unknown fields.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from .paths import cached
from .tools import npm_install, run

PACKAGES = ["@grafana/grafana-foundation-sdk@0.0.21",
            "@kubernetes-models/prometheus-operator@6.0.0", "ts-json-schema-generator@2.4.0"]
GRAFANA = "@grafana/grafana-foundation-sdk/dist/{}/types.gen"
OPERATOR = "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1/{}Spec"
# name: the file, and its types
SOURCES = {
    "dashboard": (GRAFANA.format("dashboard"), ["Dashboard"]),
    "prometheus": (GRAFANA.format("prometheus"), ["Dataquery"]),
    "stat": (GRAFANA.format("stat"), ["Options"]),
    **{panel: (GRAFANA.format(panel), ["Options", "FieldConfig"])
       for panel in ["timeseries", "heatmap", "table"]},
    **{kind: (OPERATOR.format(kind), [f"I{kind}Spec"])
       for kind in ["PodMonitor", "PrometheusRule"]},
}
# One file imports every type, since the compiler takes seconds to start.
SCRIPT = """
const types = Object.entries(JSON.parse(process.argv[1])).flatMap(
  ([name, [file, types]]) => types.map(type => ({key: `${name}.${type}`, file, type})));
require("fs").writeFileSync("all.ts", types.map(({file, type}, i) =>
  `import {${type} as I${i}} from "./node_modules/${file}"; export type T${i} = I${i};`).join(""));
const generator = require("ts-json-schema-generator").createGenerator(
  {path: "all.ts", skipTypeCheck: true, jsDoc: "none"});
console.log(JSON.stringify(Object.fromEntries(
  types.map(({key}, i) => [key, generator.createSchema(`T${i}`)]))));
"""


def _generate(folder: Path) -> None:
    node = npm_install(folder, PACKAGES)
    (folder / "schemas.json").write_text(
        run(node, "--eval", SCRIPT, json.dumps(SOURCES), cwd=folder))


def schema(name: str) -> Any:
    """By a key of SOURCES and a type: "timeseries.Options"."""
    digest = hashlib.sha256(repr((PACKAGES, SOURCES, SCRIPT)).encode()).hexdigest()[:8]
    return json.loads((cached(f"schemas/{digest}", _generate) / "schemas.json").read_text())[name]


def custom_resource_definition(kind: str) -> dict[str, Any]:
    source = schema(f"{kind}.I{kind}Spec")

    def structural(part: Any) -> Any:
        """Kubernetes takes no references and no unions, and is strict without being told."""
        if isinstance(part, list):
            return [structural(item) for item in part]
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return structural(source["definitions"][part["$ref"].rpartition("/")[2]])
        if isinstance(part.get("type"), list):
            return {"x-kubernetes-int-or-string": True}
        return {key: structural(value) for key, value in part.items()
                if value is not False and key != "const"}

    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced",
                 "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": "v1", "served": True, "storage": True, "schema": {
                     "openAPIV3Schema": {"type": "object",
                                         "properties": {"spec": structural(source)}}}}]}}
