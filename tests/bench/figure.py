"""One line of the benchmark's table, and the arithmetic that the measurements share."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Effort:
    """How long to measure."""

    rounds: int  # how often the contenders take turns
    turns: int  # the same, where a turn takes some 20 ms
    seconds: int  # the length of a long turn
    scrapes: int  # 15 s periods over which CPU use is averaged


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    noise: float = 0  # a miss by less than this proves nothing
    detail: str = ""

    @property
    def verdict(self) -> str:
        if self.at_most is None and self.at_least is None:
            return ""
        miss = self.value - self.at_most if self.at_most is not None else \
            (self.at_least or 0) - self.value
        return "ok" if miss <= 0 else "noise" if miss <= self.noise else "MISSED"

    def __str__(self) -> str:
        limit = f"<= {self.at_most:g}" if self.at_most is not None else \
            f">= {self.at_least:g}" if self.at_least is not None else ""
        digits = 0 if self.value >= 100 else 1 if self.value >= 10 else 2 if self.unit else 3
        return (f"{self.name:<54}{self.value:>7.{digits}f} {self.unit:<4}{limit:<9}"
                f"{self.verdict:<8}{self.detail}").rstrip()


def alternate(contenders: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Runs each in turn, reversing the order every round, so that drift favours none."""
    results: dict[str, list[T]] = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(rounds):
        for name in order:
            results[name].append(contenders[name]())
        order.reverse()
    return results


def _trimmed_mean(values: list[float]) -> tuple[float, float]:
    """The mean without the outer fifths, and two standard errors of it.

    A turn in which the hypervisor took a CPU away is an outlier, to either side.
    """
    cut, values = len(values) // 5, sorted(values)
    kept = values[cut:len(values) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    return (statistics.mean(kept),
            2 * statistics.stdev(winsorized) * math.sqrt(len(values)) / len(kept))


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """The trimmed geometric mean of the rounds' ratios, and two standard errors of it."""
    log, noise = _trimmed_mean([math.log(a / b) for a, b in zip(ours, theirs, strict=True)])
    return math.exp(log), math.exp(log) * noise


def paired_difference(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    return _trimmed_mean([a - b for a, b in zip(ours, theirs, strict=True)])
