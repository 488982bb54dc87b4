/* What the parts of the node's page share. The page has no scripts and loads nothing, and its links
 * are relative, so it works behind any proxy.
 *
 * Text from outside reaches the page only through the html_ functions. The strings that they return
 * last until the page is done. */
#pragma once

#include "exporter/inspect/parameters.h"

#define PAGE_COLOURS 5 /* the top locks have one each, everywhere on the page */

struct page {
    const struct inspect_request *request;
    const struct history_view *view;
    const struct parameters *parameters;
    struct buffer *out;
    const char *coloured[PAGE_COLOURS];
    string_list strings;
};

#define emit(page, ...) buffer_printf((page)->out, __VA_ARGS__)

const char *html_text(struct page *page, const char *text);
/* The query string of this page with a parameter replaced, or left out if `value` is NULL. */
const char *html_url(struct page *page, const char *name, const char *value);
/* `text`, as a link that narrows the page by a filter. */
const char *html_link(struct page *page, const char *filter, const char *value, const char *text);
/* The filter that selects a lock or a reason. */
const char *resource_filter(const struct resource *resource);
const char *html_resource(struct page *page, const struct resource *resource);
/* A pod's name, or else its cgroup's; a link if `narrows`. */
const char *html_workload(struct page *page, const struct workload *workload, bool narrows);
const char *html_thread(struct page *page, const struct party *party, bool narrows);
const char *html_count(struct page *page, double count);
/* The time of day, in UTC. */
const char *html_time(struct page *page, uint64_t monotonic_ns);
/* Opens a section, which the caller closes. */
void html_section(struct page *page, const char *id, const char *title, const char *note);

/* From 0 to PAGE_COLOURS, which is for all the other locks. */
unsigned page_colour(const struct page *page, const char *lock);
/* The page's filters and window with another grouping. */
struct result page_query(const struct page *page, unsigned keys, enum sort_key sort, size_t limit);

/* A thread with its stack. `role` is HTML. The links narrow the page if it is a `waiter`. */
void page_side(struct page *page, const struct party *party, const char *role, bool waiter);

void page_timeline(struct page *page, const struct result *locks);
void page_locks(struct page *page);
void page_parties(struct page *page);
void page_stuck(struct page *page);
void page_in_flight(struct page *page);
void page_slowest(struct page *page);
void page_flames(struct page *page);
void page_blind_spots(struct page *page);
