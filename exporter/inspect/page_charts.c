/* The timeline and the flame graphs, drawn with plain elements. */
#include "exporter/inspect/page.h"

#include <math.h>
#include <string.h>

#define COLUMNS 60
#define THINNEST_FRAME 0.004 /* of a graph's width */
#define THINNEST_LABEL 0.02

struct column {
    double ns[PAGE_COLOURS + 1], all_ns;
};

/* A segment does not know when in its period a wait ended, so its columns share it evenly. */
static void spread(const struct page *page, const struct segment *segment, uint64_t start_ns,
                   double column_ns, struct column *columns)
{
    AUTO_RESULT struct result result = {
        .query = {&page->parameters->filter, BY_LOCK, SORT_TOTAL, SIZE_MAX}};
    double from = ((double)segment->start_ns - (double)start_ns) / column_ns;
    double to = ((double)segment->end_ns - (double)start_ns) / column_ns;

    result_add(&result, segment);
    result_finish(&result);
    for (int i = (int)fmax(from, 0); i < COLUMNS && i < to && from < to; i++) {
        double part = (fmin(to, i + 1) - fmax(from, i)) / (to - from);

        vec_for_each(row, &result.rows)
            columns[i].ns[page_colour(page, (*row)->resource.name)] +=
                part * (double)(*row)->total_ns;
        columns[i].all_ns += part * (double)result.total_ns;
    }
}

static struct duration_text per_second(double ns, double period_ns)
{
    return duration_format((uint64_t)(ns / period_ns * NS_PER_S));
}

void page_timeline(struct page *page, const struct result *locks)
{
    struct column columns[COLUMNS] = {0};
    double column_ns = (double)MAX(locks->end_ns - locks->start_ns, 1) / COLUMNS, peak_ns = 0;

    vec_for_each(segment, &page->view->segments)
        if ((*segment)->end_ns > locks->start_ns)
            spread(page, *segment, locks->start_ns, column_ns, columns);
    for (int i = 0; i < COLUMNS; i++)
        peak_ns = fmax(peak_ns, columns[i].all_ns);
    emit(page,
         "<figure><h3>Waiting per second, counted as waits end · peak %s</h3><div class=\"bars\">",
         per_second(peak_ns, column_ns).text);
    for (int i = 0; i < COLUMNS; i++) {
        emit(page, "<div title=\"%s: %s per second\">",
             html_time(page, locks->start_ns + (uint64_t)(i * column_ns)),
             per_second(columns[i].all_ns, column_ns).text);
        for (unsigned colour = 0; colour <= PAGE_COLOURS; colour++)
            if (columns[i].ns[colour] > 0)
                emit(page, "<i class=\"c%u\" style=\"height:%.1f%%\"></i>", colour,
                     100 * columns[i].ns[colour] / peak_ns);
        emit(page, "</div>");
    }
    emit(page, "</div><figcaption><span>%s</span><span>%s</span></figcaption></figure>\n",
         html_time(page, locks->start_ns), html_time(page, locks->end_ns));
}

/* A row's path down a graph: its lock, then its frames from the outermost. NULL past the end. */
static const char *frame_at(const struct row *row, unsigned level)
{
    const struct stack *stack = row->party.stack;

    if (level == 0)
        return row->resource.name;
    if (!stack)
        return level == 1 ? "unknown" : NULL;
    return level <= stack->depth ? stack->frames[stack->depth - level] : NULL;
}

static int compare_frames(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : !a - !b;
}

static int compare_paths(const void *a, const void *b)
{
    for (unsigned level = 0;; level++) {
        const char *frame = frame_at(*(const struct row *const *)a, level);
        int order = compare_frames(frame, frame_at(*(const struct row *const *)b, level));

        if (order || !frame)
            return order;
    }
}

/* Rows that share a path down to `level`. */
struct branch {
    const struct row **rows;
    size_t count;
    uint64_t ns;
    unsigned level;
};

static int compare_widths(const void *a, const void *b)
{
    return COMPARE(((const struct branch *)b)->ns, ((const struct branch *)a)->ns);
}

static void write_frame(struct page *page, const struct result *result, const struct branch *branch)
{
    const struct row *row = branch->rows[0];
    const char *frame = frame_at(row, branch->level), *name = html_text(page, frame);
    bool is_lock = branch->level == 0;

    emit(page, "<a class=\"c%u%s\" title=\"%s: %s, %.1f%%\"", page_colour(page, row->resource.name),
         is_lock ? " root" : "", name, duration_format(branch->ns).text,
         100 * (double)branch->ns / (double)result->total_ns);
    /* The stack filter is about the waiter. */
    if (is_lock || (row->party.stack && !(result->query.keys & OF_OWNER)))
        emit(page, " href=\"%s\"",
             html_url(page, is_lock ? resource_filter(&row->resource) : "stack", frame));
    emit(page, ">%s</a>",
         (double)branch->ns > THINNEST_LABEL * (double)result->total_ns ? name : "");
}

/* Writes what lies below a branch, widest first. It recurses as deep as a stack is. */
static void write_children(struct page *page, const struct result *result, struct branch parent,
                           unsigned level)
{
    VEC(struct branch) children = {0};

    for (size_t i = 0; i < parent.count && frame_at(parent.rows[i], level); i++) {
        if (!i || compare_frames(frame_at(parent.rows[i], level),
                                 frame_at(parent.rows[i - 1], level)) != 0)
            *vec_push(&children) = (struct branch){.rows = parent.rows + i, .level = level};
        children.at[children.count - 1].count++;
        children.at[children.count - 1].ns += parent.rows[i]->total_ns;
    }
    vec_sort(&children, compare_widths);
    vec_for_each(child, &children) {
        if ((double)child->ns <= THINNEST_FRAME * (double)result->total_ns)
            break;
        emit(page, "<div style=\"width:%.2f%%\">",
             floor(1e4 * (double)child->ns / (double)parent.ns) / 100);
        write_frame(page, result, child);
        write_children(page, result, *child, level + 1);
        emit(page, "</div>");
    }
    vec_free(&children);
}

static void write_flame(struct page *page, const char *id, const char *title, unsigned side)
{
    AUTO_RESULT struct result result =
        page_query(page, side | BY_LOCK | BY_STACK, SORT_TOTAL, SIZE_MAX);

    html_section(page, id, title,
                 result.estimated ? "width is waiting time, estimated from samples"
                                  : "width is waiting time");
    if (result.total_ns) {
        qsort(result.rows.at, result.rows.count, sizeof(void *), compare_paths);
        emit(page, "<div class=\"flame\">");
        write_children(page, &result,
                       (struct branch){result.rows.at, result.rows.count, result.total_ns, 0}, 0);
        emit(page, "</div>");
    } else {
        emit(page, "<p class=\"quiet\">No samples in this window.</p>");
    }
    emit(page, "</section>\n");
}

void page_flames(struct page *page)
{
    write_flame(page, "owners", "What the owners were doing", OF_OWNER);
    write_flame(page, "waiters", "Where the waiters waited", 0);
}
