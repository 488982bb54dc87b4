"""What OpenShift's user-workload monitoring makes of the chart's PodMonitor and rules.

Its Prometheus has overrideHonorLabels, and enforcedNamespaceLabel: namespace.
"""

import json
from pathlib import Path
from typing import Any

from .kubernetes import rendered

NAMESPACE = "default"
VALUES = {"openshift": {"enabled": True, "userWorkloadMonitoring": True},
          **{part: {"enabled": True} for part in ["podMonitor", "prometheusRule", "dashboards"]}}


def scrape_job() -> dict[str, Any]:
    [monitor] = rendered("PodMonitor", VALUES)
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    discovered = [{"target_label": label, "replacement": "exporter"}
                  for label in ["namespace", "pod", "container"]]
    drops = [step for step in endpoint["relabelings"] if step["action"] == "labeldrop"]
    enforced = {"target_label": "namespace", "replacement": NAMESPACE}
    return {"honor_labels": False, "relabel_configs": [*discovered, *drops, enforced],
            "metric_relabel_configs": [enforced]}


def write_rules(path: Path) -> Path:
    """OpenShift also narrows each selector to the namespace, which all the series here are in."""
    [resource] = rendered("PrometheusRule", VALUES)
    for group in resource["spec"]["groups"]:
        for rule in group["rules"]:
            rule.setdefault("labels", {})["namespace"] = NAMESPACE
    path.write_text(json.dumps(resource["spec"]))
    return path


def dashboards() -> dict[str, Any]:
    return {name.removesuffix(".json"): json.loads(text) for item in rendered("ConfigMap", VALUES)
            for name, text in item["data"].items()}
