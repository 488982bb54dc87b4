#include "base/util.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

static void *require(void *memory)
{
    if (!memory) {
        (void)fputs("klock_exporter: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return require(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xrealloc(void *memory, size_t count, size_t size)
{
    return require(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

void *xmemdup(const void *bytes, size_t size)
{
    return size ? memcpy(xrealloc(NULL, 1, size), bytes, size) : NULL;
}

char *xstrdup(const char *text)
{
    return require(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    char *text;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return require(length < 0 ? NULL : text);
}

void close_indirect(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

void fclose_indirect(FILE **file)
{
    if (*file)
        (void)fclose(*file);
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);

    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

void *vec_grow(void **at, size_t *count, size_t *capacity, size_t size)
{
    if (*count == *capacity) {
        *capacity = MAX(*capacity * 2, 4);
        *at = xrealloc(*at, *capacity, size);
    }
    return memset((char *)*at + (*count)++ * size, 0, size);
}
