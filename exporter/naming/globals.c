#include "exporter/naming/globals.h"

#include "base/log.h"

#include <string.h>

#define MAX_FUNCTION_BYTES 16384
#define MAX_BYTES_TO_CALL 24 /* from loading the argument */

enum {
    X86_CALL = 0xe8,
    X86_JUMP = 0xe9,
    X86_BRANCH_SIZE = 5,
    X86_LOAD_SIZE = 7,
};

/* clang-format off */
static const char *const *const lock_functions[LOCK_TYPES] = {
    [LOCK_SPINLOCK] = FUNCTIONS("_raw_spin_lock*", "rt_spin_lock"),
    [LOCK_RWLOCK] = FUNCTIONS("_raw_read_lock*", "_raw_write_lock*", "rt_read_lock",
                              "rt_write_lock"),
    [LOCK_MUTEX] = FUNCTIONS("mutex_lock*"),
    [LOCK_RWSEM] = FUNCTIONS("down_read*", "down_write*"),
    [LOCK_PERCPU_RWSEM] = FUNCTIONS("percpu_down_write*", "__percpu_down_read"),
};
/* clang-format on */

static void claim(struct globals *globals, struct global *global, uint64_t address)
{
    global->disputed |= global->address && global->address != address;
    if (global->address)
        return;
    vec_for_each(other, &globals->list)
        if (other->address == address)
            other->disputed = global->disputed = true;
    global->address = address;
}

static int32_t operand(const uint8_t *bytes)
{
    int32_t value;

    memcpy(&value, bytes, sizeof(value));
    return value;
}

/* The constant that the instruction at `address` makes the first argument, or 0. */
static uint64_t first_argument(const uint8_t *code, uint64_t address)
{
    if (memcmp(code, "\x48\xc7\xc7", 3) == 0) /* mov $constant, %rdi */
        return (uint64_t)(int64_t)operand(code + 3);
    if (memcmp(code, "\x48\x8d\x3d", 3) == 0) /* lea constant(%rip), %rdi */
        return address + X86_LOAD_SIZE + operand(code + 3);
    return 0;
}

/* The function that the code soon calls or jumps to, or NULL. */
static const char *next_callee(const struct symbols *image, const uint8_t *code, size_t size,
                               uint64_t address)
{
    for (size_t i = 0; i <= MAX_BYTES_TO_CALL && i + X86_BRANCH_SIZE <= size; i++) {
        if (code[i] != X86_CALL && code[i] != X86_JUMP)
            continue;

        uint64_t target = address + i + X86_BRANCH_SIZE + operand(code + i + 1);
        const struct symbol *callee = symbols_at(image, target, SYMBOL_FUNCTION);

        if (callee && callee->address == target)
            return symbol_name(image, callee);
    }
    return NULL;
}

/* The one constant address that a function passes to a lock function of that type, or 0. */
static uint64_t locked_address(const struct kernel_view *kernel, const struct symbols *image,
                               const struct symbol *function, enum wait_kind lock)
{
    size_t size = MIN(function[1].address - function->address, MAX_FUNCTION_BYTES);
    AUTO_FREE uint8_t *code = xcalloc(1, size);
    uint64_t found = 0;

    if (!kernel_bytes(kernel, function->address, code, size))
        return 0;
    for (size_t at = 0, next; (next = at + X86_LOAD_SIZE) <= size; at++) {
        uint64_t argument = first_argument(code + at, function->address + at);
        const char *callee =
            argument ? next_callee(image, code + next, size - next, function->address + next)
                     : NULL;

        if (!callee || !name_matches(callee, lock_functions[lock]))
            continue;
        if (found && found != argument)
            return 0;
        found = argument;
    }
    return found;
}

static void read_code(struct globals *globals, const struct kernel_view *kernel,
                      const struct symbols *image)
{
    struct named {
        const struct symbol *function;
        unsigned count;
    };
    struct map functions = {0};

    vec_for_each(global, &globals->list)
        for (const char *const *name = global->hint->functions; *name; name++)
            map_put(&functions, *name, strlen(*name), sizeof(struct named), NULL);
    vec_for_each(symbol, &image->list) {
        const char *name = symbol->kind == SYMBOL_FUNCTION ? symbol_name(image, symbol) : "";
        struct named *named = map_find(&functions, name, strlen(name));

        /* The cold parts of a function share its name, and lie far before or just after it. */
        if (named && (!named->count++ || symbol[1].address - symbol->address >
                                             named->function[1].address - named->function->address))
            named->function = symbol;
    }
    vec_for_each(global, &globals->list) {
        for (const char *const *name = global->hint->functions; *name; name++) {
            const struct named *named = map_find(&functions, *name, strlen(*name));
            uint64_t address =
                named->count ? locked_address(kernel, image, named->function, global->hint->lock)
                             : 0;

            if (address)
                claim(globals, global, address);
        }
    }
    map_free(&functions);
}

void globals_locate(struct globals *globals, const struct kernel_view *kernel,
                    const struct symbols *image)
{
    static const char *const structs[LOCK_TYPES] = {[LOCK_MUTEX] = "mutex",
                                                    [LOCK_RWSEM] = "rw_semaphore",
                                                    [LOCK_RWLOCK] = "qrwlock",
                                                    [LOCK_PERCPU_RWSEM] = "percpu_rw_semaphore"};
    uint32_t sizes[LOCK_TYPES];

    for (int lock = 0; lock < LOCK_TYPES; lock++)
        sizes[lock] =
            structs[lock] ? type_size(kernel->btf, type_find(kernel->btf, structs[lock])) : 0;
    for (const struct global_hint *hint = hint_globals; hint->symbol; hint++)
        *vec_push(&globals->list) = (struct global){.hint = hint, .size = sizes[hint->lock] ?: 1};
    globals->real_time = type_find(kernel->btf, "rwbase_rt");
    globals->from_code = type_find(kernel->btf, "cpuinfo_x86");
    if (globals->from_code)
        read_code(globals, kernel, image);
}

void globals_free(struct globals *globals)
{
    vec_free(&globals->list);
}

static bool can_be(const struct globals *globals, enum wait_kind declared, enum wait_kind traced)
{
    if (globals->real_time && traced == LOCK_RT_MUTEX)
        return declared == LOCK_SPINLOCK || declared == LOCK_MUTEX;
    if (globals->real_time && traced == LOCK_RT_RWLOCK)
        return declared == LOCK_RWLOCK || declared == LOCK_RWSEM;
    return declared == traced;
}

/* A sleeping lock's own spinlock lies inside it. */
static const struct global *global_at(const struct globals *globals, uint64_t address)
{
    vec_for_each(global, &globals->list)
        if (global->address && !global->disputed && address - global->address < global->size)
            return global;
    return NULL;
}

const char *globals_name(struct globals *globals, uint64_t address, enum wait_kind lock,
                         const char *function)
{
    if (function && !globals->from_code)
        vec_for_each(global, &globals->list)
            if (can_be(globals, global->hint->lock, lock) &&
                name_matches(function, global->hint->functions))
                claim(globals, global, address);

    const struct global *global = global_at(globals, address);

    return global ? global->hint->symbol : NULL;
}

void globals_audit(const struct globals *globals, const struct symbols *image)
{
    unsigned located = 0;

    vec_for_each(global, &globals->list) {
        const struct symbol *symbol = symbols_at(image, global->address, SYMBOL_DATA);
        const char *name = global->hint->symbol;

        if (!global->address || global->disputed)
            log_debug("the hint for %s is %s", name, global->disputed ? "disputed" : "unused");
        else if (symbol && strcmp(symbol_name(image, symbol), name) != 0)
            log_debug("the hint for %s is wrong: it finds %s", name, symbol_name(image, symbol));
        else
            located++;
    }
    log_debug("hints locate %u of %zu global locks", located, globals->list.count);
}
