"""A known stall, and the answer that `why` must give for it, as a command and in the API."""

import json
import signal
from typing import Any

from .exporter import Exporter
from .known import waited
from .node import Node
from .process import Process
from .waiting import wait_for


def _stall(node: Node) -> Any:
    return node.workload("known", lock="mutex", rounds=4, ms=100)


def _check(answer: Any, truth: Any) -> None:
    [waiter] = truth["waiters"]
    findings = [finding for finding in answer["findings"]
                if (finding["waiter"]["tid"], finding["source"]) == (waiter["tid"], "locks")]
    assert findings, answer
    finding = findings[0]
    assert finding["seconds"] == waited(truth), finding
    assert finding["chain"][0]["tid"] == truth["owner"]["tid"], finding
    assert finding["cause"] == "user_space", f"{finding['text']} {answer['warnings']}"
    assert "klock-waiter" in finding["text"] and "klock-owner" in finding["text"]


def check_the_api_explains(node: Node, exporter: Exporter) -> None:
    truth = _stall(node)
    exporter.settle()
    _check(exporter.get(f"/api/v1/why?tid={truth['waiters'][0]['tid']}").json(), truth)


def check_the_command_explains(node: Node, *program: object) -> None:
    """`program` is the words that start klock_exporter. They must pass SIGINT on to it."""
    with node.start(*program, "why", "--json", "--comm=klock-waiter") as why:
        _wait_until_tracing(why)
        truth = _stall(node)
        why.signal(signal.SIGINT)
        _check(json.loads(why.finish()), truth)


def _wait_until_tracing(why: Process) -> None:
    wait_for(lambda: "Ctrl-C" in why.errors or why.status is not None, "tracing", timeout=120)
    assert why.status is None, why.errors
