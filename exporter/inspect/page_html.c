#include "base/text.h"
#include "exporter/inspect/page.h"
#include "exporter/query/describe.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

static const char *keep(struct page *page, char *text)
{
    *vec_push(&page->strings) = text;
    return text ? text : "";
}

const char *html_text(struct page *page, const char *text)
{
    AUTO_BUFFER struct buffer clean = {0};
    struct buffer escaped = {0};

    text_sanitize(&clean, text, SIZE_MAX);
    for (const char *at = buffer_text(&clean); *at; at++) {
        if (strchr("<>&\"'", *at))
            buffer_printf(&escaped, "&#%d;", *at);
        else if ((unsigned char)*at < ' ') /* as its symbol, such as U+240A for a newline */
            buffer_printf(&escaped, "&#%d;", 0x2400 + *at);
        else
            buffer_putc(&escaped, *at);
    }
    return keep(page, escaped.data);
}

/* `name` is one that parameters.c knows. */
static void add_parameter(struct buffer *url, const char *name, const char *value)
{
    buffer_printf(url, "%s%s=", url->length > 1 ? "&amp;" : "", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        buffer_printf(url, isalnum(*at) || strchr("-_./", *at) ? "%c" : "%%%02X", *at);
}

const char *html_url(struct page *page, const char *name, const char *value)
{
    struct buffer url = {0};

    buffer_putc(&url, '?');
    for (size_t i = 0; i < page->request->parameter_count; i++) {
        const struct inspect_parameter *given = &page->request->parameters[i];

        if (*given->value && strcmp(given->name, name) != 0)
            add_parameter(&url, given->name, given->value);
    }
    if (value)
        add_parameter(&url, name, value);
    return keep(page, url.data);
}

const char *html_link(struct page *page, const char *filter, const char *value, const char *text)
{
    return keep(page, xasprintf("<a href=\"%s\">%s</a>", html_url(page, filter, value),
                                html_text(page, text)));
}

unsigned page_colour(const struct page *page, const char *lock)
{
    unsigned colour = 0;

    while (colour < PAGE_COLOURS && page->coloured[colour] != lock)
        colour++;
    return colour;
}

const char *resource_filter(const struct resource *resource)
{
    return resource->type == KIND_BLOCKED ? "reason" : "lock";
}

const char *html_resource(struct page *page, const struct resource *resource)
{
    const char *name = resource->name;

    return keep(page, xasprintf("<span class=\"lock c%u\">%s</span>", page_colour(page, name),
                                html_link(page, resource_filter(resource), name, name)));
}

const char *html_workload(struct page *page, const struct workload *workload, bool narrows)
{
    AUTO_FREE char *name = *workload->pod ? workload_pod_name(workload) : xstrdup(workload->cgroup);

    /* A filter is a list, which splits at commas and drops the blanks around its items. */
    narrows &= !strchr(workload->cgroup, ',') && !ends_with(workload->cgroup, " ") &&
               !ends_with(workload->cgroup, "\t");
    return keep(page, xasprintf("<bdi title=\"%s\">%s</bdi>", html_text(page, workload->cgroup),
                                narrows ? html_link(page, "cgroup", workload->cgroup, name)
                                        : html_text(page, name)));
}

const char *html_thread(struct page *page, const struct party *party, bool narrows)
{
    if (!party->known || !party->tid)
        return html_text(page, party_comm(party));

    AUTO_FREE char *tid = xasprintf("%u", party->tid);

    return keep(page, xasprintf("<bdi>%s</bdi> <small title=\"thread %s of process %u\">%s</small>",
                                narrows ? html_link(page, "tid", tid, party->comm)
                                        : html_text(page, party->comm),
                                tid, party->pid, tid));
}

const char *html_count(struct page *page, double count)
{
    if (count >= 1e4)
        return keep(page, count >= 1e6 ? xasprintf("%.1f M", count / 1e6)
                                       : xasprintf("%.1f k", count / 1e3));
    return keep(page, xasprintf(count < 100 ? "%.3g" : "%.0f", count));
}

const char *html_time(struct page *page, uint64_t monotonic_ns)
{
    time_t seconds = (time_t)clock_unix_seconds(monotonic_ns);
    struct tm utc = {0};

    gmtime_r(&seconds, &utc);
    return keep(page, xasprintf("%02d:%02d:%02d", utc.tm_hour, utc.tm_min, utc.tm_sec));
}

void html_section(struct page *page, const char *id, const char *title, const char *note)
{
    emit(page, "<section id=\"%s\"><h2>%s <small>%s</small></h2>\n", id, title, note);
}

struct result page_query(const struct page *page, unsigned keys, enum sort_key sort, size_t limit)
{
    return query_history(&(struct query){&page->parameters->filter, keys, sort, limit, true,
                                         page->parameters->query.range},
                         page->view, page->parameters->window_ns);
}
