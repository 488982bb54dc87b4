"""Is anything wrong, on which nodes, and with which locks?"""

from .page import OF_LOCK
from .panels import THREADS, dashboard, graph, link, row, stat
from .queries import highest, increase, rate, relabel, select, worst, worst_rates
from .tables import Column, table

WAITING = "klock_contention_seconds_total"
BY_LOCK = "klock_lock_wait_seconds_total"
CPUS = f"max by (instance) ({select('klock_cpus')})"
PER_CPU = f"{rate('instance', WAITING)} / {CPUS}"
TRACING = select("klock_feature_enabled", 'feature="tracing"')
RELEASES = (f"max by (instance, release) ({select('klock_kernel_info')}) "
            f"and on (instance) {TRACING} == 1")
OVER_A_SECOND = 'over="1"'

TO_LOCK_ON_NODE = link("This lock on this node", "klock-node",
                       instance="${__data.fields.instance}", lock="${__data.fields.lock}")
TO_NODE = link("This node", "klock-node", instance="${__data.fields.instance}")


def why(reason: str, nodes: str) -> str:
    return relabel(f"count by (instance) ({nodes})", "why", reason)


UNMEASURED = " or on (instance) ".join([
    why("cannot be scraped", f"{select('up')} == 0 and on (job) "
        f"max_over_time({select('klock_exporter_build_info')}[$__range])"),
    why("cannot trace: see its log", f"{TRACING} == 0")])

DASHBOARD = dashboard("klock-fleet", "Kernel locks / Fleet", __doc__, [], [
    stat("Nodes with a stuck lock", "Nodes where a wait has lasted over a second and goes on.",
         "none", f"count(count by (instance) ({select('klock_stuck_wait_seconds')})) or vector(0)",
         red=1),
    stat("Worst node, per CPU", "Threads waiting for kernel locks per CPU, on the worst node now. "
         "KlockSustainedWaiting fires above 25%.", "percentunit", f"max({PER_CPU})",
         orange=0.05, red=0.25),
    stat("Longest wait", "The longest wait that ended in the time range, on any node.", "s",
         highest("", "klock_wait_max_seconds", over="$__range"), orange=1, red=10),
    stat("Waits over 1 s", "How many waits took more than a second, in the time range.", "short",
         f"round({increase('', 'klock_long_waits_total', OVER_A_SECOND)})", orange=1),
    stat("Nodes measured", "Nodes whose exporter is tracing.", "none", f"sum({TRACING})"),
    stat("Nodes not measured", "Nodes whose exporter is down or cannot trace. They are listed "
         "at the bottom.", "none", f"count({UNMEASURED}) or vector(0)", orange=1),

    graph("Worst nodes", "Threads waiting per CPU, on the ten nodes that waited most per CPU in "
          "the time range. Click a line to open its node.", "percentunit",
          {"{{instance}}": worst(10, PER_CPU, f"{increase('instance', WAITING)} / "
                                 + highest("instance", "klock_cpus", over="$__range"))},
          to=link("This node", "klock-node", instance="${__field.labels.instance}")),
    graph("Worst locks", "Threads waiting on all selected nodes together, for the ten locks with "
          "most waiting. Click a line to open its lock.", THREADS,
          {"{{lock}}": worst_rates(10, "lock", BY_LOCK)}, stacked=True,
          to=link("This lock", "klock-node", lock="${__field.labels.lock}")),
    table("Where to look", "The twenty pairs of a node and a lock with most waiting in the time "
          "range. Click one to see who holds the lock.", ["instance", "lock", "type"], [
              Column("Time waited", "s",
                     f"topk(20, {increase('instance, lock, type', BY_LOCK)} > 0)"),
              Column("Waits", "short",
                     increase("instance, lock, type", "klock_lock_contentions_total")),
              Column("Longest", "s",
                     highest("instance, lock, type", "klock_wait_max_seconds", over="$__range"))],
          links={"instance": TO_NODE, "lock": TO_LOCK_ON_NODE}, page=OF_LOCK),
    table("Stuck waits", "Waits that were still going on after a second, at any time in the range.",
          ["instance", "lock", "owner_function"],
          [Column("Age reached", "s", "topk(20, " + highest(
              "instance, lock, owner_function", "klock_stuck_wait_seconds",
              over="$__range") + ")")],
          height=6, empty="Nothing was stuck",
          links={"instance": TO_NODE, "lock": TO_LOCK_ON_NODE}, page=OF_LOCK),

    row("Kernels and coverage"),
    graph("Per CPU, by kernel release", "Threads waiting per CPU, over the nodes of each release. "
          "Shows what an upgrade changed, if the nodes do like work and trace spinlocks alike.",
          "percentunit", {"{{release}}": " / ".join(
              f"sum by (release) (({RELEASES}) * on (instance) group_left () {factor})"
              for factor in [rate("instance", WAITING), CPUS])}, width=14),
    table("Nodes not measured", "Contention on these nodes is missing from every other panel.",
          ["instance", "why"], [Column("Exporters", "none", UNMEASURED)], width=10, height=10,
          empty="Every node is measured"),
])
