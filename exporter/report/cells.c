#include "exporter/report/cells.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define GAP "   "

void cells_add(cell_list *cells, const char *title, enum cell_kind kind, char *text)
{
    struct buffer printable = {0};

    buffer_puts(&printable, "");
    text_printable(&printable, text);
    *vec_push(cells) = (struct cell){.title = title, .kind = kind, .text = printable.data};
    free(text);
}

void cells_add_time(cell_list *cells, const char *title, uint64_t ns, bool csv)
{
    cells_add(cells, title, CELL_NUMBER,
              csv ? xasprintf("%" PRIu64, ns) : xstrdup(duration_format(ns).text));
}

void cells_add_id(cell_list *cells, const char *title, bool known, uint32_t id)
{
    cells_add(cells, title, CELL_NUMBER, known ? xasprintf("%u", id) : xstrdup(""));
}

static bool is_printed(const struct stack *stack, unsigned index, unsigned most)
{
    return index < most || index + stack->user_depth >= stack->depth;
}

static char *frames_text(const struct stack *stack, unsigned most)
{
    struct buffer text = {0};

    buffer_puts(&text, "");
    for (unsigned i = stack ? stack->depth : 0; i > 0; i--)
        if (is_printed(stack, i - 1, most))
            buffer_printf(&text, "%s%s", stack->frames[i - 1], i > 1 ? ";" : "");
    return text.data;
}

void cells_end_row(cell_list *cells, const struct report_options *options, bool with_frames,
                   const struct stack *stack)
{
    if (with_frames && options->separator)
        cells_add(cells, "frames", CELL_OUTSIDE_TEXT, frames_text(stack, options->max_stack));
    cells->at[cells->count - 1].ends_row = true;
    cells->at[cells->count - 1].stack = with_frames && !options->separator ? stack : NULL;
}

/* A spreadsheet takes a field that starts with one of =+-@ for a formula, even in quotes. */
static void write_field(struct buffer *out, const struct cell *cell, const char *separator)
{
    const char *first = cell->text + strspn(cell->text, " ");
    bool formula = cell->kind == CELL_OUTSIDE_TEXT && *first && strchr("=+-@", *first);
    bool quoted = strpbrk(cell->text, separator) || strpbrk(cell->text, "\",;");

    buffer_printf(out, "%s%s", quoted ? "\"" : "", formula ? "'" : "");
    for (const char *at = cell->text; *at; at++)
        buffer_printf(out, *at == '"' ? "\"%c" : "%c", *at);
    buffer_puts(out, quoted ? "\"" : "");
}

/* In characters, where printf would count bytes. A cell's text is valid UTF-8. */
static int width_of(const struct cell *cell)
{
    int width = 0;

    for (const char *at = cell->text; *at; at++)
        width += (*at & 0xc0) != 0x80;
    return width;
}

static void write_line(struct buffer *out, const struct cell *cells, const int *widths,
                       size_t columns, const char *separator)
{
    for (size_t i = 0; i < columns; i++) {
        if (separator) {
            buffer_puts(out, i ? separator : "");
            write_field(out, &cells[i], separator);
        } else {
            int bytes = widths[i] - width_of(&cells[i]) + (int)strlen(cells[i].text);

            buffer_printf(out, "%s%*s", i ? GAP : " ",
                          cells[i].kind == CELL_NUMBER ? bytes : -bytes, cells[i].text);
        }
    }
    while (!separator && out->data[out->length - 1] == ' ')
        out->length--;
    buffer_putc(out, '\n');
}

static void write_frames(struct buffer *out, const struct stack *stack, unsigned most)
{
    for (unsigned i = 0; stack && i < stack->depth; i++)
        if (is_printed(stack, i, most))
            buffer_printf(out, "%16s%s\n", "", stack->frames[i]);
}

void cells_write(struct buffer *out, const struct report_options *options, cell_list *cells)
{
    size_t columns = 0;

    do {
        free(cells->at[columns].text);
        cells->at[columns].text = xstrdup(cells->at[columns].title);
    } while (!cells->at[columns++].ends_row);

    AUTO_FREE int *widths = xcalloc(columns, sizeof(*widths));

    for (size_t i = 0; i < cells->count; i++)
        widths[i % columns] = MAX(widths[i % columns], width_of(&cells->at[i]));
    for (size_t first = options->quiet ? columns : 0; first < cells->count; first += columns) {
        write_line(out, cells->at + first, widths, columns, options->separator);
        write_frames(out, cells->at[first + columns - 1].stack, options->max_stack);
    }
    vec_for_each(cell, cells)
        free(cell->text);
    vec_free(cells);
}
