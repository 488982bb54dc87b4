#include "exporter/tracing/programs.h"

#include "base/buffer.h"
#include "base/log.h"
#include "exporter/tracing/probe.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OBJECT_NAME "klock"
/* A verifier's log is long, and its end is what matters. */
#define LOGGED_TAIL 600

/* libelf reads these in place. */
static const _Alignas(8) char slab_object[] =
#include "bpf/klock_slab.inc"
    ;
static const _Alignas(8) char task_object[] =
#include "bpf/klock_task.inc"
    ;
static const _Alignas(8) char plain_object[] =
#include "bpf/klock_plain.inc"
    ;

struct program {
    int fd, link; /* if loaded, and if attached */
    bool loaded, attached, is_iterator;
    enum build build;
};

struct shared_table {
    int fd;
    size_t bytes;
};

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
    char *text;
    int length = level == LIBBPF_DEBUG ? -1 : vasprintf(&text, format, args);

    if (length >= 0) {
        log_debug("%s", text + MAX(length - LOGGED_TAIL, 0));
        free(text);
    }
    return 0;
}

#define PUT(map, name, type) ((type *)map_put(map, name, strlen(name), sizeof(type), NULL))
#define FIND(map, name, type) ((type *)map_find(map, name, strlen(name)))

void programs_want(struct programs *programs, const char *name)
{
    PUT(&programs->wanted, name, struct program);
}

bool programs_wants(const struct programs *programs, const char *name)
{
    return FIND(&programs->wanted, name, struct program) != NULL;
}

void programs_resize(struct programs *programs, const char *table, unsigned entries)
{
    *PUT(&programs->sizes, table, unsigned) = entries;
}

void programs_set_constant(struct programs *programs, const char *name, const void *value,
                           size_t size)
{
    buffer_append(PUT(&programs->constants, name, struct buffer), value, size);
}

static int configure(const struct programs *programs, struct bpf_object *object)
{
    char *constants = (char *)bpf_map__initial_value(
        bpf_object__find_map_by_name(object, ".rodata"), &(size_t){0});
    int error = 0;

    map_for_each(struct buffer, value, &programs->constants)
        memcpy(constants +
                   probe_variable_offset(bpf_object__btf(object), ".rodata", map_key(value)),
               value->data, value->length);
    map_for_each(unsigned, entries, &programs->sizes)
        bpf_map__set_max_entries(bpf_object__find_map_by_name(object, map_key(entries)), *entries);
    map_for_each(struct shared_table, table, &programs->tables)
        if (!error && !strstr(map_key(table), ".rodata"))
            error =
                bpf_map__reuse_fd(bpf_object__find_map_by_name(object, map_key(table)), table->fd);
    return error;
}

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static void keep_tables(struct programs *programs, const struct bpf_object *object)
{
    const struct btf *btf = bpf_object__btf(object);
    const struct btf_type *variables =
        btf__type_by_id(btf, btf__find_by_name_kind(btf, ".bss", BTF_KIND_DATASEC));

    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));)
        *PUT(&programs->tables, bpf_map__name(map), struct shared_table) = (struct shared_table){
            duplicate(bpf_map__fd(map)),
            roundup(roundup((size_t)bpf_map__value_size(map), 8) * bpf_map__max_entries(map),
                    (size_t)getpagesize())};
    for (unsigned i = 0; i < btf_vlen(variables); i++) {
        const struct btf_var_secinfo *variable = &btf_var_secinfos(variables)[i];
        const char *name = btf__name_by_offset(btf, btf__type_by_id(btf, variable->type)->name_off);

        *PUT(&programs->offsets, name, unsigned) = variable->offset;
    }
}

/* An open object takes 2 MiB for instructions and types that only loading needs. So its
 * descriptors are kept in its place. All objects use the tables of the first. */
static void keep_loaded(struct programs *programs, const struct bpf_object *object,
                        enum build build)
{
    if (!programs->tables.count)
        keep_tables(programs, object);
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));)
        if (bpf_program__autoload(each))
            *FIND(&programs->wanted, bpf_program__name(each), struct program) = (struct program){
                duplicate(bpf_program__fd(each)), .loaded = true,
                .is_iterator = bpf_program__expected_attach_type(each) == BPF_TRACE_ITER,
                .build = build};
}

/* The objects take some MiB of the executable, and are read only while they load. */
static void unmap_pages_of(const char *bytes, size_t size)
{
    size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)bytes % page;

    (void)madvise((char *)bytes + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

/* Loads one program or, for NULL, all that are wanted. */
static int load_object(struct programs *programs, enum build build, const struct program *only)
{
    static const struct {
        const char *bytes;
        size_t size;
    } elves[] = {[BUILD_SLAB_KFUNC] = {slab_object, sizeof(slab_object) - 1},
                 [BUILD_TASK_KFUNCS] = {task_object, sizeof(task_object) - 1},
                 [BUILD_PLAIN] = {plain_object, sizeof(plain_object) - 1}};
    /* With a path, libbpf does not look for missing types in modules, which takes CAP_SYS_ADMIN. */
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = OBJECT_NAME,
                .btf_custom_path = KERNEL_BTF_PATH);
    struct bpf_object *object =
        bpf_object__open_mem(elves[build].bytes, elves[build].size, &options);

    if (!object)
        return -errno;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));) {
        const char *name = bpf_program__name(each);
        const struct program *program = FIND(&programs->wanted, name, struct program);

        bpf_program__set_autoload(each, program && (!only || program == only));
    }

    int error = configure(programs, object) ?: bpf_object__load(object);

    for (size_t i = 0; i < ARRAY_SIZE(elves); i++)
        unmap_pages_of(elves[i].bytes, elves[i].size);
    if (!error)
        keep_loaded(programs, object, build);
    bpf_object__close(object);
    return error;
}

/* The kernel takes or refuses an object as a whole, so after a refusal each program gets its own.
 * A kernel can also have a kfunc, and yet keep it from one type of program. */
int programs_load(struct programs *programs, enum build richest)
{
    int refusal = 0;

    libbpf_set_print(log_libbpf);
    if (load_object(programs, richest, NULL) == 0)
        return 0;
    map_for_each(struct program, program, &programs->wanted)
        for (enum build build = richest; !program->loaded && build < BUILD_REFUSED; build++)
            refusal = load_object(programs, build, program) ?: refusal;
    return refusal;
}

static struct program *find_loaded(const struct programs *programs, const char *name)
{
    struct program *program = FIND(&programs->wanted, name, struct program);

    return program && program->loaded ? program : NULL;
}

enum build programs_build(const struct programs *programs, const char *name)
{
    const struct program *program = find_loaded(programs, name);

    return program ? program->build : BUILD_REFUSED;
}

void *programs_table(struct programs *programs, const char *name)
{
    const struct shared_table *table = FIND(&programs->tables, name, struct shared_table);
    void *address = table
                        ? mmap(NULL, table->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, table->fd, 0)
                        : MAP_FAILED;

    if (address == MAP_FAILED)
        return NULL;
    *vec_push(&programs->mappings) = (struct mapping){address, table->bytes};
    return address;
}

void *programs_variable(struct programs *programs, const char *name)
{
    const unsigned *offset = FIND(&programs->offsets, name, unsigned);

    if (!programs->variables)
        programs->variables = programs_table(programs, OBJECT_NAME ".bss");
    return programs->variables && offset ? programs->variables + *offset : NULL;
}

int programs_fd(const struct programs *programs, const char *name)
{
    const struct program *program = find_loaded(programs, name);

    return program ? program->fd : -ENOENT;
}

int programs_attach(struct programs *programs, const char *name)
{
    struct program *program = find_loaded(programs, name);

    if (!program)
        return -ENOTSUP;
    if (!program->attached) {
        program->link = program->is_iterator ? bpf_link_create(program->fd, 0, BPF_TRACE_ITER, NULL)
                                             : bpf_raw_tracepoint_open(NULL, program->fd);
        if ((program->attached = program->link >= 0))
            *vec_push(&programs->attached) = name;
    }
    return program->link;
}

void programs_detach(struct programs *programs, size_t keep)
{
    while (programs->attached.count > keep) {
        struct program *last =
            find_loaded(programs, programs->attached.at[--programs->attached.count]);

        close(last->link);
        last->attached = false;
    }
}

int programs_run(const struct programs *programs, const char *name, void *request, size_t size)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = request, .ctx_size_in = (__u32)size);

    return bpf_prog_test_run_opts(programs_fd(programs, name), &run) ?: (int)run.retval;
}

uint64_t programs_recursion_misses(const struct programs *programs)
{
    uint64_t misses = 0;

    map_for_each(struct program, program, &programs->wanted) {
        struct bpf_prog_info info = {0};

        if (program->loaded &&
            bpf_obj_get_info_by_fd(program->fd, &info, &(__u32){sizeof(info)}) == 0)
            misses += info.recursion_misses;
    }
    return misses;
}

uint64_t programs_map_bytes(const struct programs *programs)
{
    uint64_t bytes = 0;

    map_for_each(struct shared_table, table, &programs->tables)
        bytes += table->bytes;
    return bytes;
}

void programs_free(struct programs *programs)
{
    programs_detach(programs, 0);
    vec_for_each(mapping, &programs->mappings)
        munmap(mapping->address, mapping->size);
    map_for_each(struct program, program, &programs->wanted)
        if (program->loaded)
            close(program->fd);
    map_for_each(struct shared_table, table, &programs->tables)
        close(table->fd);
    map_for_each(struct buffer, value, &programs->constants)
        buffer_free(value);
    vec_free(&programs->mappings);
    vec_free(&programs->attached);
    map_free(&programs->wanted);
    map_free(&programs->tables);
    map_free(&programs->offsets);
    map_free(&programs->sizes);
    map_free(&programs->constants);
}
