/* The tables of locks, workloads and threads, and the list of blind spots. */
#include "exporter/inspect/page.h"

#include <inttypes.h>

static const char *precision(const struct result *result)
{
    return result->estimated ? "estimated from samples" : "";
}

static void write_duration(struct page *page, uint64_t ns)
{
    emit(page, "<td class=\"n\">%s</td>", duration_format(ns).text);
}

static void write_total(struct page *page, const struct result *result, const struct row *row,
                        unsigned colour)
{
    double percent = 100 * (double)row->total_ns / (double)MAX(result->total_ns, 1);

    write_duration(page, row->total_ns);
    emit(page, "<td class=\"share c%u\"><span><i style=\"width:%.1f%%\"></i></span>%.0f%%</td>",
         colour, percent, percent);
}

static void end_table(struct page *page, const struct result *result)
{
    emit(page, "</table>");
    if (!result->rows.count)
        emit(page, "<p class=\"quiet\">No waits in this window.</p>");
    if (result->row_count > result->rows.count)
        emit(page, "<p class=\"quiet\">%zu of %zu. %s</p>", result->rows.count, result->row_count,
             result->query.limit < 100 ? html_link(page, "limit", "100", "Show more") : "");
    emit(page, "</section>\n");
}

static void write_sorter(struct page *page, const char *title, const char *name)
{
    enum sort_key sort = SORT_TOTAL;

    query_parse_sort(name, &sort);
    emit(page, "<th class=\"n\">%s%s</th>", sort == page->parameters->query.sort ? "▾ " : "",
         html_link(page, "sort", name, title));
}

void page_locks(struct page *page)
{
    const struct query *asked = &page->parameters->query;
    AUTO_RESULT struct result result = page_query(page, BY_LOCK, asked->sort, asked->limit);

    html_section(page, "locks", "Top locks and reasons", precision(&result));
    emit(page, "<table><tr><th>Waited for<th>Type");
    write_sorter(page, "Waiting", "total");
    emit(page, "<th>");
    write_sorter(page, "Waits", "count");
    write_sorter(page, "Mean", "avg");
    emit(page, "<th class=\"n\">p50<th class=\"n\">p90");
    write_sorter(page, "p99", "p99");
    write_sorter(page, "Longest", "max");
    vec_for_each(at, &result.rows) {
        const struct row *row = *at;
        const uint64_t lengths[] = {row->avg_ns, row->p50_ns, row->p90_ns, row->p99_ns,
                                    row->max_ns};

        emit(page, "\n<tr><td>%s<td>%s", html_resource(page, &row->resource),
             html_link(page, row->source == SOURCE_BLOCKED ? "source" : "type", row_type(row),
                       row_type(row)));
        write_total(page, &result, row, page_colour(page, row->resource.name));
        emit(page, "<td class=\"n\">%s", html_count(page, (double)row->count));
        for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
            write_duration(page, lengths[i]);
    }
    end_table(page, &result);
}

static void write_parties(struct page *page, const char *id, const char *title, unsigned keys)
{
    const struct query *asked = &page->parameters->query;
    AUTO_RESULT struct result result = page_query(page, keys, asked->sort, asked->limit);
    bool waiters = !(keys & OF_OWNER); /* the filters are about the waiter */

    html_section(page, id, title, precision(&result));
    emit(page,
         "<table><tr><th>%s<th class=\"n\">%s<th><th class=\"n\">Waits<th class=\"n\">Longest",
         keys & BY_THREAD ? "Thread" : "Pod or cgroup", waiters ? "Waiting" : "Caused");
    vec_for_each(at, &result.rows) {
        const struct row *row = *at;

        emit(page, "\n<tr><td class=\"name\">%s",
             keys & BY_THREAD ? html_thread(page, &row->party, waiters)
                              : html_workload(page, row->party.workload, waiters));
        write_total(page, &result, row, PAGE_COLOURS);
        emit(page, "<td class=\"n\">%s", html_count(page, (double)row->count));
        write_duration(page, row->max_ns);
    }
    end_table(page, &result);
}

void page_parties(struct page *page)
{
    emit(page, "<div class=\"pair\">");
    write_parties(page, "cgroups", "Workloads that waited", BY_CGROUP);
    write_parties(page, "owner-cgroups", "Workloads that kept others waiting",
                  OF_OWNER | BY_CGROUP);
    write_parties(page, "threads", "Threads that waited", BY_THREAD);
    write_parties(page, "owner-threads", "Threads that kept others waiting", OF_OWNER | BY_THREAD);
    emit(page, "</div>\n");
}

/* Either hook shows releases. */
static bool is_needless(const struct status *status, enum feature feature)
{
    return feature >= FEATURE_OWNER_RELEASE_TRACEPOINT && feature <= FEATURE_OWNER_HOOK_ATTACHED &&
           status->features[FEATURE_OWNER_HOOK_ATTACHED].enabled;
}

void page_blind_spots(struct page *page)
{
    const struct status *status = &page->request->snapshot->status;

    html_section(page, "blind", "What this node cannot show", "");
    emit(page, "<dl><dt>Spinlocks<dd>%s",
         html_text(page, coverage_texts[status->spinlocks].summary));
    for (enum feature feature = 0; feature < FEATURES; feature++) {
        const char *note = status->features[feature].note;
        bool enabled = status->features[feature].enabled;

        if ((!enabled || note) && !is_needless(status, feature))
            emit(page, "\n<dt>%s <small>%s</small><dd>%s%s%s", feature_texts[feature].name,
                 enabled ? "limited" : "off", html_text(page, feature_texts[feature].summary),
                 note ? ": " : "", html_text(page, note ? note : ""));
    }
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
        if (status->dropped[reason])
            emit(page, "\n<dt>%s<dd>%" PRIu64 " lost since the exporter started",
                 drop_reasons[reason], status->dropped[reason]);
    emit(page,
         "\n<dt>On every kernel<dd>Trylock loops, bit spinlocks and locks in "
         "user space are not seen, and an rwsem writer's spin is only estimated.</dl></section>\n");
}
