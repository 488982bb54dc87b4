#include "exporter/inspect/page.h"

#include "exporter/inspect/handlers.h"
#include "exporter/inspect/section_views.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

extern const char page_style[];
__asm__(".pushsection .rodata\n"
        "page_style: .incbin \"" STYLE_FILE "\"\n"
        ".byte 0\n"
        ".popsection");

static const struct {
    const char *name, *example;
} filters[] = {
    {"lock", "mmap_lock"}, {"type", "rwsem:R"}, {"stack", "epoll"}, {"cgroup", "/system.slice"},
    {"pid", "1234"},       {"tid", "1235"},     {"cpu", "0-3"},     {"reason", "disk"},
    {"source", "locks"},
};

/* The values given for a parameter, as one list. */
static const char *html_value(struct page *page, const char *name)
{
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = 0; i < page->request->parameter_count; i++) {
        const struct inspect_parameter *given = &page->request->parameters[i];

        if (*given->value && strcmp(given->name, name) == 0)
            buffer_printf(&list, "%s%s", list.length ? "," : "", given->value);
    }
    return html_text(page, buffer_text(&list));
}

static void write_head(struct page *page)
{
    struct utsname host = {0};

    uname(&host);
    emit(page,
         "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
         "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
         "<link rel=\"icon\" href=\"data:,\"><title>Kernel locks on %s</title>\n",
         html_text(page, host.nodename));
    if (page->parameters->refresh)
        emit(page, "<meta http-equiv=\"refresh\" content=\"%u\">\n", page->parameters->refresh);
    emit(page,
         "<style>%s</style>\n<header><h1><a href=\"?\">Kernel locks</a> on %s "
         "<small>Linux %s · %u CPUs · %s UTC</small></h1>\n"
         "<nav><a href=\".%s\">Metrics</a> <a href=\"api/v1/contention\">Contention API</a> "
         "<a href=\"api/v1/slow\">Slow API</a> <a href=\"debug/pprof/mutex\">Owner profile</a> "
         "<a href=\"debug/pprof/block\">Waiter profile</a></nav></header>\n",
         page_style, html_text(page, host.nodename), html_text(page, host.release),
         page->request->snapshot->status.cpus, html_time(page, page->view->end_ns),
         html_text(page, page->request->telemetry_path));
}

static void write_filter_form(struct page *page)
{
    static const char *const carried[] = {"window", "sort", "limit"};

    emit(page, "<details><summary class=\"pill\">Filter…</summary><form>");
    for (size_t i = 0; i < ARRAY_SIZE(filters); i++)
        emit(page, "<label>%s <input name=\"%s\" value=\"%s\" placeholder=\"%s\"></label>",
             filters[i].name, filters[i].name, html_value(page, filters[i].name),
             filters[i].example);
    for (size_t i = 0; i < ARRAY_SIZE(carried); i++)
        if (*html_value(page, carried[i]))
            emit(page, "<input type=\"hidden\" name=\"%s\" value=\"%s\">", carried[i],
                 html_value(page, carried[i]));
    emit(page, "<button>Apply</button></form></details>");
}

static void write_controls(struct page *page)
{
    static const char *const windows[] = {"15s", "1m", "5m", "15m", "1h"};
    bool live = page->parameters->refresh;

    emit(page, "<div id=\"controls\">");
    for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
        uint64_t ns = 0;

        duration_parse(windows[i], &ns);
        emit(page, "<a class=\"pill%s\" href=\"%s\">%s</a>",
             ns == page->parameters->window_ns ? " on" : "", html_url(page, "window", windows[i]),
             windows[i]);
    }
    emit(page, "<a class=\"pill apart%s\" href=\"%s\">Auto-refresh</a>", live ? " on" : "",
         html_url(page, "refresh", live ? NULL : "5"));
    for (size_t i = 0; i < ARRAY_SIZE(filters); i++)
        if (*html_value(page, filters[i].name))
            emit(page, "<a class=\"pill on chip\" href=\"%s\" title=\"Remove\">%s: %s ×</a>",
                 html_url(page, filters[i].name, NULL), filters[i].name,
                 html_value(page, filters[i].name));
    write_filter_form(page);
    emit(page, "</div>\n");
}

static void write_notices(struct page *page, const struct result *locks)
{
    const struct status *status = &page->request->snapshot->status;
    CLEANUP(string_list_free) string_list warnings = {0};
    uint64_t now_ns = clock_now_ns();

    if (!status->features[FEATURE_TRACING].enabled)
        emit(page, "<p class=\"notice bad\">Nothing is traced on this node. "
                   "<a href=\"#blind\">See why.</a></p>\n");
    else if (now_ns > page->view->end_ns + 90 * NS_PER_S)
        emit(page, "<p class=\"notice bad\">The last harvest was %s ago.</p>\n",
             duration_format(now_ns - page->view->end_ns).text);
    if (status->shed)
        emit(page, "<p class=\"notice\">Fewer samples are being taken, to stay within "
                   "--overhead.limit. The counts go on.</p>\n");
    result_warnings(locks, &warnings);
    vec_for_each(warning, &warnings)
        emit(page, "<p class=\"notice\">Note: %s.</p>\n", html_text(page, *warning));
}

static void write_tile(struct page *page, const char *title, const char *value, const char *note)
{
    emit(page, "<div><h3>%s</h3><b>%s</b><small>%s</small></div>", title, value, note);
}

static void write_summary(struct page *page, const struct result *locks)
{
    double seconds = ns_to_seconds(MAX(locks->end_ns - locks->start_ns, 1));
    uint64_t per_second_ns = (uint64_t)((double)locks->total_ns / seconds);
    const struct row *worst = NULL;

    vec_for_each(row, &locks->rows)
        if (!worst || (*row)->max_ns > worst->max_ns)
            worst = *row;

    AUTO_FREE char *waiting =
        xasprintf("%s per second, over %.0f s", duration_format(per_second_ns).text, seconds);
    AUTO_FREE char *waits =
        xasprintf("%s per second", html_count(page, (double)locks->count / seconds));

    emit(page, "<section id=\"summary\"><div class=\"tiles\">");
    write_tile(page, locks->estimated ? "Time spent waiting, estimated" : "Time spent waiting",
               duration_format(locks->total_ns).text, waiting);
    write_tile(page, "Waits", html_count(page, (double)locks->count), waits);
    write_tile(page, "Longest wait", worst ? duration_format(worst->max_ns).text : "–",
               worst ? html_resource(page, &worst->resource) : "");
    emit(page, "</div>\n");
    page_timeline(page, locks);
    emit(page, "</section>\n");
}

static void write_body(struct page *page)
{
    AUTO_RESULT struct result locks = page_query(page, BY_LOCK, SORT_TOTAL, SIZE_MAX);

    for (size_t i = 0; i < MIN(locks.rows.count, PAGE_COLOURS); i++)
        page->coloured[i] = locks.rows.at[i]->resource.name;
    write_controls(page);
    write_notices(page, &locks);
    page_stuck(page);
    write_summary(page, &locks);
    page_in_flight(page);
    page_locks(page);
    page_slowest(page);
    page_sections(page);
    page_parties(page);
    page_flames(page);
    page_blind_spots(page);
}

void inspect_page(const struct inspect_request *request, struct inspect_response *response)
{
    AUTO_PARAMETERS struct parameters parameters;
    AUTO_FREE char *problem = parameters_read(&parameters, request, ROUTE_PAGE);
    struct page page = {.request = request,
                        .view = request->snapshot->history,
                        .parameters = &parameters,
                        .out = &response->body};

    response->content_type = "text/html; charset=utf-8";
    write_head(&page);
    if (problem) {
        response->status = 400;
        emit(&page, "<p class=\"notice bad\">%s. <a href=\"?\">Start again.</a></p>\n",
             html_text(&page, problem));
    } else {
        write_body(&page);
    }
    emit(&page, "</html>\n");
    string_list_free(&page.strings);
}
