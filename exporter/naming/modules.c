#include "exporter/naming/modules.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"

#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define POLL_MS 250
/* Reading kallsyms takes a tenth of a second of CPU. A few changes are followed at once, and a
 * module that loads and unloads forever costs one reading per period. */
#define REREAD_PERIOD_NS (10 * NS_PER_S)
#define REREAD_BURST 6
#define MAX_LIST_BYTES (4U << 20)
#define MAX_TYPES_BYTES (3U << 20) /* of BTF, for all modules together */
#define TYPES_IDLE_NS (120 * NS_PER_S)

struct module_types {
    const char *module; /* interned */
    struct btf *btf;    /* NULL if it has none, or none that there was room for */
    struct catalog catalog;
    size_t bytes;
    uint64_t used_ns;
    bool read;
};

struct modules {
    char *root;
    const struct btf *kernel_btf;
    struct thread *thread;
    bool supported;

    /* The watching thread's. */
    struct map listed;  /* "name address" -> const char *module */
    struct buffer text; /* that `listed` was made from */
    bool outdated;
    uint64_t reread_debt_ns;
    uint64_t sizes; /* a hash of those in the list */

    /* The harvest thread's. */
    struct symbols symbols;
    struct map types; /* module -> struct module_types */
    unsigned arrivals, departures;

    pthread_mutex_t mutex; /* never held across a system call that can block */
    bool has_fresh;
    struct symbols fresh;
    size_t types_bytes;
    VEC(const char *) gone, wanted;
    VEC(struct module_types) loaded;
};

/* Reads /proc/modules into `text`. Returns whether it has changed, or a negative errno. */
static int read_list(struct modules *modules)
{
    AUTO_FREE char *path = xasprintf("%s/proc/modules", modules->root);
    AUTO_BUFFER struct buffer text = {0};
    int error = buffer_read_file(&text, path, MAX_LIST_BYTES);

    if (error || strcmp(buffer_text(&text), buffer_text(&modules->text)) == 0)
        return error;
    buffer_clear(&modules->text);
    buffer_puts(&modules->text, buffer_text(&text));
    return 1;
}

static void parse_list(struct modules *modules, struct map *listed)
{
    AUTO_FREE char *lines = xstrdup(buffer_text(&modules->text));
    char name[64], size[24], address[24], *rest = lines;
    uint64_t sizes = HASH_SEED;

    for (const char *line; (line = strsep(&rest, "\n"));) {
        /* The use count and the users change without the symbols changing. */
        if (sscanf(line, "%63s %23s %*s %*s %*s %23s", name, size, address) != 3)
            continue;

        AUTO_FREE char *key = xasprintf("%s %s", name, address);

        sizes = hash_bytes(sizes, size, strlen(size));
        *(const char **)map_put(listed, key, strlen(key), sizeof(char *), NULL) = text_intern(name);
    }
    modules->sizes = sizes;
}

static void forget_symbols(struct symbols *symbols, const char *module)
{
    vec_for_each(symbol, &symbols->list)
        if (symbol_module(symbols, symbol) == module)
            symbol->kind = SYMBOL_NONE;
}

static void watch_list(struct modules *modules)
{
    typedef const char *module_name;
    struct map listed = {0};
    size_t kept = 0;
    uint64_t sizes = modules->sizes;

    if (read_list(modules) <= 0)
        return;
    parse_list(modules, &listed);
    map_for_each(module_name, module, &modules->listed) {
        if (map_find(&listed, map_key(module), strlen(map_key(module)))) {
            kept++;
            continue;
        }
        pthread_mutex_lock(&modules->mutex);
        *vec_push(&modules->gone) = *module;
        forget_symbols(&modules->fresh, *module);
        pthread_mutex_unlock(&modules->mutex);
    }
    /* A module's size falls when its start-up code is freed. Its symbols are read again then, but
     * it has not gone, so they stay in use meanwhile. */
    modules->outdated |=
        kept < listed.count || (kept == modules->listed.count && sizes != modules->sizes);
    map_free(&modules->listed);
    modules->listed = listed;
}

static void reread_symbols(struct modules *modules)
{
    uint64_t now = clock_now_ns();

    if (!modules->outdated || modules->reread_debt_ns > now + REREAD_BURST * REREAD_PERIOD_NS)
        return;
    modules->reread_debt_ns = MAX(modules->reread_debt_ns, now) + REREAD_PERIOD_NS;

    AUTO_FREE char *path = xasprintf("%s/proc/kallsyms", modules->root);
    AUTO_FCLOSE FILE *kallsyms = fopen(path, "re");
    struct symbols symbols = {0};

    if (!kallsyms)
        return;
    symbols_read(kallsyms, NULL, &symbols);
    modules->outdated = false;
    pthread_mutex_lock(&modules->mutex);
    symbols_free(&modules->fresh);
    modules->fresh = symbols;
    modules->has_fresh = true;
    pthread_mutex_unlock(&modules->mutex);
}

static struct module_types read_types(const struct modules *modules, const char *module,
                                      size_t room)
{
    AUTO_FREE char *path = xasprintf("%s/sys/kernel/btf/%s", modules->root, module);
    struct module_types types = {.module = module, .read = true};
    struct stat file;

    if (stat(path, &file) != 0)
        return types;
    if ((size_t)file.st_size > room) {
        log_debug("no room for the types of module %s, so its locks are named by function", module);
        return types;
    }
    types.btf = btf__parse_raw_split(path, (struct btf *)modules->kernel_btf);
    if (types.btf) {
        types.bytes = (size_t)file.st_size;
        catalog_build(&types.catalog, types.btf);
    }
    return types;
}

static int watch(void *context, UNUSED int *readable)
{
    struct modules *modules = context;

    pthread_mutex_lock(&modules->mutex);
    const char *module = modules->wanted.count ? modules->wanted.at[--modules->wanted.count] : NULL;
    size_t room = MAX_TYPES_BYTES - modules->types_bytes;
    pthread_mutex_unlock(&modules->mutex);

    if (!module) {
        watch_list(modules);
        reread_symbols(modules);
        return POLL_MS;
    }

    struct module_types types = read_types(modules, module, room);

    pthread_mutex_lock(&modules->mutex);
    modules->types_bytes += types.bytes;
    *vec_push(&modules->loaded) = types;
    pthread_mutex_unlock(&modules->mutex);
    return 0;
}

struct modules *modules_new(const char *root, const struct btf *kernel_btf)
{
    struct modules *modules = xcalloc(1, sizeof(*modules));

    *modules = (struct modules){
        .root = xstrdup(root), .kernel_btf = kernel_btf, .mutex = PTHREAD_MUTEX_INITIALIZER};
    modules->supported = read_list(modules) >= 0;
    parse_list(modules, &modules->listed);
    return modules;
}

void modules_start(struct modules *modules, struct symbols *symbols)
{
    modules->symbols = *symbols;
    *symbols = (struct symbols){0};
    if (modules->supported)
        modules->thread = thread_start(&(struct thread_options){
            "klock-modules", watch, modules, "modules that load later will have no names"});
}

static void free_types(struct modules *modules, struct module_types *types)
{
    modules->types_bytes -= types->bytes;
    catalog_free(&types->catalog);
    btf__free(types->btf);
}

void modules_free(struct modules *modules)
{
    if (!modules || !thread_stop(modules->thread))
        return;
    vec_for_each(types, &modules->loaded)
        free_types(modules, types);
    map_for_each(struct module_types, types, &modules->types)
        free_types(modules, types);
    vec_free(&modules->loaded);
    vec_free(&modules->wanted);
    vec_free(&modules->gone);
    map_free(&modules->types);
    map_free(&modules->listed);
    buffer_free(&modules->text);
    symbols_free(&modules->fresh);
    symbols_free(&modules->symbols);
    free(modules->root);
    free(modules);
}

void modules_refresh(struct modules *modules)
{
    uint64_t now = clock_now_ns();

    pthread_mutex_lock(&modules->mutex);
    vec_for_each(types, &modules->loaded) {
        struct module_types *slot =
            map_put(&modules->types, types->module, strlen(types->module), sizeof(*slot), NULL);

        free_types(modules, slot);
        *slot = *types;
        slot->used_ns = now;
        modules->arrivals += !!slot->btf;
    }
    vec_for_each(module, &modules->gone) {
        struct module_types *types = map_find(&modules->types, *module, strlen(*module));

        forget_symbols(&modules->symbols, *module);
        if (types)
            types->used_ns = 0;
        modules->departures++;
    }
    map_for_each(struct module_types, types, &modules->types) {
        if (!types->used_ns || (types->read && now - types->used_ns > TYPES_IDLE_NS)) {
            free_types(modules, types);
            map_remove(&modules->types, types);
        }
    }
    if (modules->has_fresh) {
        symbols_free(&modules->symbols);
        modules->symbols = modules->fresh;
        modules->fresh = (struct symbols){0};
        modules->has_fresh = false;
        modules->arrivals++;
    }
    modules->loaded.count = modules->gone.count = 0;
    pthread_mutex_unlock(&modules->mutex);
}

const struct symbols *modules_symbols(const struct modules *modules)
{
    return &modules->symbols;
}

const struct catalog *modules_types(struct modules *modules, const char *module)
{
    bool added;
    struct module_types *types =
        map_put(&modules->types, module, strlen(module), sizeof(*types), &added);

    /* One that there was no room for is tried again once it has expired. */
    if (added || types->btf)
        types->used_ns = clock_now_ns();
    if (added) {
        pthread_mutex_lock(&modules->mutex);
        *vec_push(&modules->wanted) = text_intern(module);
        thread_wake(modules->thread);
        pthread_mutex_unlock(&modules->mutex);
    }
    return types->btf ? &types->catalog : NULL;
}

unsigned modules_arrivals(const struct modules *modules)
{
    return modules->arrivals;
}

unsigned modules_departures(const struct modules *modules)
{
    return modules->departures;
}
