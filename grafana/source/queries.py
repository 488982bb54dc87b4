"""PromQL that follows a dashboard's variables, and works with classic and native histograms."""

LOCK = 'lock=~"$lock"'
# The classic bounds of klock_wait_seconds.
BOUNDS = [*(repr(2.0 ** power) for power in range(-22, 5, 2)), "+Inf"]


def for_prometheus(part: str) -> str:
    """Hides from VictoriaMetrics the functions that it would refuse, and has no need of.

    A carriage return ends a comment for Prometheus. For VictoriaMetrics only a newline does.
    """
    return f"#\r {part}\n"


def relabel(expression: str, label: str, value: str, source: str = "", pattern: str = "") -> str:
    return f'label_replace({expression}, "{label}", "{value}", "{source}", "{pattern}")'


def select(metric: str, *matchers: str) -> str:
    return metric + "{" + ", ".join(['job=~"$job"', 'instance=~"$instance"', *matchers]) + "}"


def aggregate(operator: str, by: str, expression: str) -> str:
    return f"{operator} by ({by}) ({expression})" if by else f"{operator}({expression})"


def rate(by: str, metric: str, *matchers: str) -> str:
    return aggregate("sum", by, f"rate({select(metric, *matchers)}[$__rate_interval])")


def increase(by: str, metric: str, *matchers: str) -> str:
    """Over the dashboard's whole time range."""
    return aggregate("sum", by, f"increase({select(metric, *matchers)}[$__range])")


def highest(by: str, metric: str, *matchers: str, over: str = "$__rate_interval") -> str:
    """A gauge's peak, which zooming out does not hide."""
    return aggregate("max", by, f"max_over_time({select(metric, *matchers)}[{over}])")


def worst(count: int, series: str, ranking: str) -> str:
    """The series that rank highest over the whole time range.

    A plain topk would choose anew at each step, and leave lines with holes in them.
    """
    return f"{series} and topk({count}, {ranking.replace('[$__range]', '[$__range] @ end()')} > 0)"


def worst_rates(count: int, by: str, metric: str, *matchers: str) -> str:
    return worst(count, rate(by, metric, *matchers), increase(by, metric, *matchers))


def histogram_part(part: str, function: str, by: str, metric: str, *matchers: str) -> str:
    """The `rate`, or the `increase` over the time range, of a histogram's `sum` or `count`."""
    window = "$__rate_interval" if function == "rate" else "$__range"
    native = f"histogram_{part}({function}({select(metric, *matchers)}[{window}]))"
    classic = f"{function}({select(f'{metric}_{part}', *matchers)}[{window}])"
    return aggregate("sum", by, for_prometheus(f"{native} or") + classic)


def quantile(share: float, metric: str, *matchers: str) -> str:
    return (f"histogram_quantile({share}, {rate('', metric, *matchers)}) or "
            f"histogram_quantile({share}, {rate('le', f'{metric}_bucket', *matchers)})")


def buckets(metric: str, *matchers: str) -> str:
    """A native histogram is cut into the classic buckets.

    Grafana would draw its own on a logarithmic axis, which has no place for the zero bucket.
    """
    native = rate("", metric, *matchers)
    shares = " or ".join(relabel(f"histogram_fraction(-Inf, {bound}, {native})", "le", bound)
                         for bound in BOUNDS)
    return rate("le", f"{metric}_bucket", *matchers) + for_prometheus(
        f"or on () ({shares}) * on () group_left () (histogram_count({native}) > 0)")
