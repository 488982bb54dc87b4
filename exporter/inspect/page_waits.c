/* Single waits, in flight and ended, each of which opens to show both sides. */
#include "exporter/inspect/page.h"
#include "exporter/query/describe.h"

#include <inttypes.h>
#include <string.h>

#define STUCK_NS NS_PER_S
#define MOST_ALARMS 3
#define MOST_OWNERS 2

void page_side(struct page *page, const struct party *party, const char *role, bool waiter)
{
    emit(page, "<div><h3>%s</h3><p>%s in %s</p><ol>", role, html_thread(page, party, waiter),
         html_workload(page, party->workload, waiter));
    for (unsigned i = 0; party->stack && i < party->stack->depth; i++)
        emit(page, "<li%s>%s", party->stack->frames[i] == party->stack->function ? " class=on" : "",
             html_text(page, party->stack->frames[i]));
    emit(page, "%s</ol></div>", party->stack ? "" : "<li class=\"quiet\">no stack was seen");
}

static void write_sides(struct page *page, const struct wait *wait)
{
    AUTO_FREE char *waiter =
        xasprintf("Waiter · %s · CPU %u · <a href=\"api/v1/slow?id=%016" PRIx64 "\">JSON</a>",
                  wait->slept ? "slept" : "spun", wait->cpu, wait->id);

    emit(page, "<div class=\"sides\">");
    page_side(page, &wait->waiter, waiter, true);
    for (unsigned i = 0; i < MIN(wait->share_count, MOST_OWNERS); i++) {
        const struct share *share = &wait->shares[i];
        bool seen = share->owner.state != RUN_UNSEEN;
        AUTO_FREE char *owner =
            xasprintf("Owner · %s%s%s", duration_format(share->ns).text, seen ? " · " : "",
                      seen ? task_state_name(share->owner.state) : "");

        /* The moments of a hand-over are not worth a column. */
        if (share->ns >= wait->wait_ns / 100 || i == 0)
            page_side(page, &share->owner, owner, false);
    }
    emit(page, "</div>");
}

static void write_chain(struct page *page, const struct wait *wait)
{
    struct part part = wait_part(wait, 0);
    const struct party *culprit = part_culprit(&part);

    if (part.cause == CAUSE_UNKNOWN)
        return;
    emit(page, " Cause: <b>%s</b>.", cause_name(part.cause));
    if (culprit)
        emit(page, " Culprit: %s of %s.", html_thread(page, culprit, false),
             html_workload(page, culprit->workload, false));
    for (const struct chain *link = part.chain; link; link = link->next) {
        emit(page, " %s %s", link == part.chain ? "Chain:" : "→",
             html_thread(page, &link->task, false));
        if (link->waited_for.name)
            emit(page, " (waits for %s)", html_resource(page, &link->waited_for));
    }
}

static void write_brief(struct page *page, const struct party *party)
{
    emit(page, "<span>%s", html_thread(page, party, false));
    if (party->stack)
        emit(page, " <code>%s</code>", html_text(page, party->stack->function));
    emit(page, "</span>");
}

static void write_wait(struct page *page, const struct wait *wait, size_t alike, bool open)
{
    emit(page, "<details%s><summary><b class=\"n\">%s%s</b><span>%s</span><span>%s <small>%s%s",
         open ? " open" : "", wait->adopted ? "≥ " : "", duration_format(wait->wait_ns).text,
         html_time(page, wait->end_ns - wait->wait_ns), html_resource(page, &wait->resource),
         wait->resource.mode == LOCK_READ ? "read " : "", wait->aborted ? "aborted " : "");
    if (alike)
        emit(page, "and %zu alike", alike);
    emit(page, "</small></span>");
    write_brief(page, &wait->waiter);
    write_brief(page, &wait->shares[0].owner);
    emit(page, "</summary><p>");
    write_chain(page, wait);
    emit(page, "</p>");
    write_sides(page, wait);
    emit(page, "</details>\n");
}

/* One convoy, or one stall over and over, would otherwise fill a list. */
static bool are_alike(const struct wait *a, const struct wait *b)
{
    return a->resource.name == b->resource.name && a->waiter.stack == b->waiter.stack &&
           a->waiter.workload->tenant == b->waiter.workload->tenant &&
           a->shares[0].owner.stack == b->shares[0].owner.stack &&
           a->shares[0].owner.workload->tenant == b->shares[0].owner.workload->tenant;
}

/* Returns how many lines it wrote. */
static size_t write_waits(struct page *page, const struct wait_list *list, bool open_first)
{
    AUTO_FREE bool *done = xcalloc(list->count, sizeof(*done));
    size_t lines = 0;

    for (size_t i = 0; i < list->count; i++)
        done[i] = !parameters_select(page->parameters, &list->at[i]->wait, page->view->end_ns);
    for (size_t i = 0; i < list->count && lines < page->parameters->query.limit; i++) {
        size_t alike = 0;

        if (done[i])
            continue;
        for (size_t j = i + 1; j < list->count; j++) {
            if (!done[j] && are_alike(&list->at[i]->wait, &list->at[j]->wait)) {
                done[j] = true;
                alike++;
            }
        }
        if (!lines)
            emit(page, "<div class=\"heads\"><span class=\"n\">Length</span><span>Began</span>"
                       "<span>Waited for</span><span>Waiter</span><span>Owner</span></div>\n");
        write_wait(page, &list->at[i]->wait, alike, open_first && !lines);
        lines++;
    }
    return lines;
}

static void write_alarm(struct page *page, const struct wait *wait)
{
    const struct party *owner = &wait->shares[0].owner;

    emit(page, "<p class=\"notice bad\"><b>Stuck for %s%s:</b> %s waits for %s",
         wait->adopted ? "at least " : "", duration_format(wait->wait_ns).text,
         html_thread(page, &wait->waiter, true), html_resource(page, &wait->resource));
    if (owner->known)
        emit(page, ", held by %s of %s", html_thread(page, owner, false),
             html_workload(page, owner->workload, false));
    if (owner->known && owner->state != RUN_UNSEEN)
        emit(page, ", which is %s", task_state_name(owner->state));
    if (owner->stack)
        emit(page, " in <code>%s</code>", html_text(page, owner->stack->function));
    emit(page, ".");
    write_chain(page, wait);
    emit(page, "</p>\n");
}

void page_stuck(struct page *page)
{
    const struct wait_list *list = page->view->in_flight;
    uint64_t told[MOST_ALARMS];
    size_t count = 0;

    for (size_t i = 0; i < list->count && count < MOST_ALARMS; i++) {
        const struct wait *wait = &list->at[i]->wait;
        size_t at = 0;

        while (at < count && told[at] != wait->instance)
            at++;
        if (at == count && wait->wait_ns >= STUCK_NS &&
            parameters_select(page->parameters, wait, page->view->end_ns)) {
            told[count++] = wait->instance;
            write_alarm(page, wait);
        }
    }
}

void page_in_flight(struct page *page)
{
    size_t queues = 0;

    html_section(page, "in-flight", "Waiting now", "at the last harvest");
    vec_for_each(queue, &page->view->queues) {
        if (!queue->waiters || !filter_passes_resource(&page->parameters->filter, &queue->resource))
            continue;
        emit(page, "<p class=\"queue\">%s <b>%" PRIu64 "</b> %s, oldest %s</p>",
             html_resource(page, &queue->resource), queue->waiters,
             queue->resource.mode == LOCK_READ ? "to read" : "waiting",
             duration_format(queue->oldest_ns).text);
        queues++;
    }
    if (!write_waits(page, page->view->in_flight, true) && !queues)
        emit(page, "<p class=\"quiet\">Nothing.</p>");
    emit(page, "</section>\n");
}

void page_slowest(struct page *page)
{
    html_section(page, "slowest", "Slowest waits", "open one for both stacks, innermost first");
    if (!write_waits(page, page->view->slow, false))
        emit(page, "<p class=\"quiet\">None of %s or more is on record for this window.</p>",
             duration_format(SLOW_WAIT_NS).text);
    emit(page, "</section>\n");
}
