"""One scrape of /metrics, parsed, or the difference between two."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

# How to select by a label: its value, a pattern to search it for, a set of values, or a predicate.
Matcher = str | re.Pattern[str] | Collection[str] | Callable[[str], object]
Labels = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Sample:
    labels: dict[str, str]
    value: float


def _matches(value: str, matcher: Matcher) -> bool:
    if isinstance(matcher, str):
        return value == matcher
    if isinstance(matcher, re.Pattern):
        return bool(matcher.search(value))
    return bool(matcher(value)) if callable(matcher) else value in matcher


class Scrape:
    """Names are those of samples, as on the wire: klock_wait_seconds_sum, klock_dropped_total."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.series: dict[str, dict[Labels, float]] = defaultdict(dict)
        self.cumulative: set[str] = set()  # the names whose values must never fall
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                labels = frozenset(sample.labels.items())
                assert labels not in self.series[sample.name], f"repeated: {sample}"
                self.series[sample.name][labels] = sample.value
                if family.type in ("counter", "histogram"):
                    self.cumulative.add(sample.name)

    def __sub__(self, earlier: "Scrape") -> "Scrape":
        """Counters and histograms become their increases. Gauges keep their later values."""
        difference = Scrape()
        difference.cumulative = self.cumulative
        for name, series in self.series.items():
            before = earlier.series.get(name, {}) if name in self.cumulative else {}
            difference.series[name] = {labels: value - before.get(labels, 0)
                                       for labels, value in series.items()}
        return difference

    def samples(self, name: str, /, **selection: Matcher) -> list[Sample]:
        found = (Sample(dict(labels), value) for labels, value in self.series.get(name, {}).items())
        return [sample for sample in found
                if all(_matches(sample.labels[label], matcher)
                       for label, matcher in selection.items())]

    def total(self, name: str, /, **selection: Matcher) -> float:
        """The sum of the selected series, which is 0 if there are none."""
        return sum(sample.value for sample in self.samples(name, **selection))

    def value(self, name: str, /, **selection: Matcher) -> float:
        """The value of the only series selected."""
        samples = self.samples(name, **selection)
        assert len(samples) == 1, f"{name} {selection} selects {samples}"
        return samples[0].value

    def by(self, label: str, name: str, /, **selection: Matcher) -> dict[str, float]:
        """Sums by a label, largest first, without zeroes."""
        sums: dict[str, float] = defaultdict(float)
        for sample in self.samples(name, **selection):
            sums[sample.labels[label]] += sample.value
        return {key: value for key, value in sorted(sums.items(), key=lambda item: -item[1])
                if value}

    def buckets(self, histogram: str, /, **selection: Matcher) -> dict[float, float]:
        """The observations in each bucket alone, by upper bound."""
        cumulative: dict[float, float] = defaultdict(float)
        for sample in self.samples(f"{histogram}_bucket", **selection):
            cumulative[float(sample.labels["le"])] += sample.value
        bounds = sorted(cumulative)
        counts = [0.0] + [cumulative[bound] for bound in bounds]
        return {bound: counts[i + 1] - counts[i] for i, bound in enumerate(bounds)}

    def feature(self, name: str) -> bool:
        return self.value("klock_feature_enabled", feature=name) == 1

    def frames(self, owner_stack: str) -> str:
        """A stack's frames; `unknown` and `other` stand for themselves."""
        if owner_stack in ("unknown", "other"):
            return owner_stack
        [info] = self.samples("klock_owner_stack_info", owner_stack=owner_stack)
        return info.labels["frames"]

    def blame(self, **selection: Matcher) -> dict[str, float]:
        """Seconds of waiting caused, by the owner's frames, largest first."""
        stacks = self.by("owner_stack", "klock_owner_wait_seconds_sum", **selection)
        blamed: dict[str, float] = defaultdict(float)
        for stack, seconds in stacks.items():
            blamed[self.frames(stack)] += seconds
        return dict(blamed)

    def blamed_on(self, pattern: str, /, **selection: Matcher) -> float:
        """Seconds of waiting caused by owners whose frames match a regular expression."""
        return sum(seconds for frames, seconds in self.blame(**selection).items()
                   if re.search(pattern, frames))

    def forget_missing(self, later: "Scrape") -> None:
        """A series that a scraper has seen missing has ended. If it comes back, it is a new one."""
        for name in self.cumulative:
            self.series[name] = {labels: value for labels, value in self.series[name].items()
                                 if labels in later.series.get(name, {})}

    def check_follows(self, earlier: "Scrape") -> None:
        """Fails if anything cumulative fell, or a histogram contradicts itself."""
        for name in self.cumulative:
            for labels, before in earlier.series.get(name, {}).items():
                now = self.series[name].get(labels, math.inf)
                assert now >= before, f"{name} {dict(labels)} fell from {before} to {now}"
            if name.endswith("_bucket"):
                self._check_histogram(name.removesuffix("_bucket"))

    def _check_histogram(self, name: str) -> None:
        members: dict[Labels, dict[float, float]] = defaultdict(dict)
        for labels, value in self.series[f"{name}_bucket"].items():
            bound = dict(labels)["le"]
            members[labels - {("le", bound)}][float(bound)] = value
        for labels, buckets in members.items():
            counts = [buckets[bound] for bound in sorted(buckets)]
            assert counts == sorted(counts), f"{name} {dict(labels)}: {buckets}"
            assert buckets[math.inf] == self.series[f"{name}_count"][labels], (name, labels)


def bucketed(values: Iterable[float], bounds: Iterable[float]) -> Counter[float]:
    """How many of the values belong in each bucket."""
    ordered = sorted(bounds)
    return Counter(next(bound for bound in ordered if value <= bound) for value in values)
