#include "exporter/naming/symbols.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define MAX_SYMBOLS (2U << 20) /* ten times a distribution kernel's */
#define MAX_NAME 512           /* KSYM_NAME_LEN */
#define PAGE 4096ULL
#define BLANKS " \t\r\n"

/* Padding before a function, local labels and Arm's mapping symbols: not even boundaries. */
static const char *const ignored[] = {"__pfx_*", "__cfi_*", "__pi_*", ".*", "$*", NULL};
static const char *const marks[] = {"*_text_start", "*_text_end", "_stext", "_etext", "_text",
                                    "_sinittext",   "_einittext", "_sdata", "_edata", "_end",
                                    "__bss_start",  "__bss_stop", NULL};
/* Most of a kernel's data symbols are of these kinds, and none of them is a lock. */
static const char *const lockless[] = {"__start_*",        "__stop_*",
                                       "__key*",           "__already_done*",
                                       "__event_*",        "__tracepoint*",
                                       "__SCK__*",         "__UNIQUE_ID*",
                                       "__initcall*",      "__setup_*",
                                       "__bpf_trace_tp_*", "__syscall_meta*",
                                       "__p_syscall_*",    "print_fmt_*",
                                       "trace_event_f*",   "trace_event_type*",
                                       "event_class_*",    "event_enter__*",
                                       "event_exit__*",    "dev_attr_*",
                                       "args__*",          "types__*",
                                       "_entry*",          "___done*",
                                       "___once_key*",     NULL};

bool name_matches(const char *name, const char *const *patterns)
{
    for (const char *pattern; (pattern = *patterns); patterns++) {
        const char *rest = name;

        if (*pattern == '*') {
            if (ends_with(name, pattern + 1))
                return true;
            continue;
        }
        while (*pattern && *pattern == *rest)
            pattern++, rest++;
        if (*pattern == '*' || *pattern == *rest)
            return true;
    }
    return false;
}

static enum symbol_kind kind_of(char type, const char *name, const char *module)
{
    /* BPF programs and trampolines come and go without notice. */
    if (module && (strcmp(module, "bpf") == 0 || starts_with(module, "__builtin__")))
        return SYMBOL_NONE;
    /* Names become label values. */
    for (const char *c = name; *c; c++)
        if (*c <= ' ' || *c > '~' || *c == ';')
            return SYMBOL_NONE;
    if (type && strchr("tTwW", type))
        return SYMBOL_FUNCTION;
    return type && strchr("dDbB", type) && !name_matches(name, lockless) ? SYMBOL_DATA
                                                                         : SYMBOL_NONE;
}

static uint16_t module_number(struct symbols *symbols, const char *module)
{
    size_t count = symbols->modules.count;

    if (!module)
        return 0;
    if (count < UINT16_MAX && (!count || strcmp(symbols->modules.at[count - 1], module) != 0))
        *vec_push(&symbols->modules) = text_intern(module);
    return (uint16_t)symbols->modules.count;
}

void symbols_add(struct symbols *symbols, uint64_t address, char type, const char *name,
                 const char *module)
{
    if (!address || !*name || type == 'a' || type == 'A' || symbols->list.count >= MAX_SYMBOLS ||
        name_matches(name, ignored))
        return;

    struct symbol symbol = {.address = address, .kind = kind_of(type, name, module)};

    if (!module && name[0] == '_' && name_matches(name, marks)) {
        *(uint64_t *)map_put(&symbols->marks, name, strlen(name), sizeof(address), NULL) = address;
        symbol.kind = SYMBOL_NONE;
    }
    if (symbol.kind != SYMBOL_NONE) {
        symbol.module = module_number(symbols, module);
        symbol.name = (uint32_t)symbols->names.length;
        buffer_append(&symbols->names, name, MIN(strcspn(name, "."), MAX_NAME));
        buffer_putc(&symbols->names, '\0');
    }
    *vec_push(&symbols->list) = symbol;
}

void symbols_read(FILE *file, struct symbols *image, struct symbols *modules)
{
    char line[2 * MAX_NAME];

    for (bool whole = true, was_whole; was_whole = whole, fgets(line, sizeof(line), file);) {
        char *rest = line + (starts_with(line, "\xef\xbb\xbf") ? 3 : 0), *state = NULL;

        whole = strchr(line, '\n') || feof(file);
        if (!whole || !was_whole)
            continue;

        uint64_t address = strtoull(rest, &rest, 16);
        const char *type = isblank((unsigned char)*rest) ? strtok_r(rest, BLANKS, &state) : NULL;
        const char *name = type && !type[1] ? strtok_r(NULL, BLANKS, &state) : NULL;
        const char *module = name ? strtok_r(NULL, BLANKS "[]", &state) : NULL;
        struct symbols *table = module ? modules : image;

        if (name && table)
            symbols_add(table, address, *type, name, module);
    }
    if (image)
        symbols_sort(image);
    if (modules)
        symbols_sort(modules);
}

/* Of the aliases at one address, the one that was listed first comes first. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;

    return COMPARE(a->address, b->address)
               ?: COMPARE(a->kind == SYMBOL_NONE, b->kind == SYMBOL_NONE) ?: COMPARE(a->name, b->name);
}

/* kallsyms gives no sizes. Whatever is loaded later must not pass for the tail of the symbol
 * before it, so a module's last symbols end with the guard page that follows them. */
static void close_runs(struct symbols *symbols)
{
    for (size_t i = 0, count = symbols->list.count; i < count; i++) {
        const struct symbol *symbol = &symbols->list.at[i];
        uint64_t end = (symbol->address & ~(PAGE - 1)) + 2 * PAGE;
        bool last = i + 1 == count;

        if (symbol->kind == SYMBOL_NONE || end < symbol->address)
            continue;
        if (last || (symbol->module && symbol[1].address > end &&
                     (symbol[1].module != symbol->module || symbol[1].kind != symbol->kind)))
            *vec_push(&symbols->list) = (struct symbol){.address = end};
    }
}

void symbols_sort(struct symbols *symbols)
{
    size_t count = symbols->list.count, kept = 0;

    if (!count)
        return;
    qsort(symbols->list.at, count, sizeof(struct symbol), compare_symbols);
    close_runs(symbols);
    if (symbols->list.count > count)
        qsort(symbols->list.at, symbols->list.count, sizeof(struct symbol), compare_symbols);

    struct symbol *list = symbols->list.at;

    for (size_t i = 0; i < symbols->list.count; i++)
        if (!kept || (list[i].address != list[kept - 1].address &&
                      (list[i].kind != SYMBOL_NONE || list[kept - 1].kind != SYMBOL_NONE)))
            list[kept++] = list[i];
    symbols->list.at = xrealloc(list, kept, sizeof(*list));
    symbols->list.count = symbols->list.capacity = kept;
}

void symbols_free(struct symbols *symbols)
{
    vec_free(&symbols->list);
    vec_free(&symbols->modules);
    buffer_free(&symbols->names);
    map_free(&symbols->marks);
}

const struct symbol *symbols_at(const struct symbols *symbols, uint64_t address,
                                enum symbol_kind kind)
{
    size_t low = vec_partition(symbol, &symbols->list, symbol->address <= address);

    if (!low || low == symbols->list.count || symbols->list.at[low - 1].kind != kind)
        return NULL;
    return &symbols->list.at[low - 1];
}

uint64_t symbols_mark(const struct symbols *symbols, const char *name)
{
    const uint64_t *address = map_find(&symbols->marks, name, strlen(name));

    return address ? *address : 0;
}

uint64_t symbols_find(const struct symbols *symbols, const char *name)
{
    vec_for_each(symbol, &symbols->list)
        if (symbol->kind != SYMBOL_NONE && strcmp(symbol_name(symbols, symbol), name) == 0)
            return symbol->address;
    return 0;
}
