#include "exporter/naming/naming.h"

#include "base/log.h"
#include "exporter/naming/code_roles.h"
#include "exporter/naming/frames.h"
#include "exporter/naming/locks.h"
#include "exporter/naming/stacks.h"
#include "exporter/naming/symbol_file.h"

struct naming {
    struct kernel_view kernel;
    struct symbols image;
    struct modules *modules;
    struct stacks stacks;
    struct locks locks;
};

static void read_kallsyms(struct naming *naming)
{
    AUTO_FREE char *path = xasprintf("%s/proc/kallsyms", naming->kernel.root);
    AUTO_FCLOSE FILE *kallsyms = fopen(path, "re");
    CLEANUP(symbols_free) struct symbols modules = {0};

    if (kallsyms)
        symbols_read(kallsyms, &naming->image, &modules);
    if (symbols_mark(&naming->image, "_stext"))
        modules_start(naming->modules, &modules);
    else
        log_warn("/proc/kallsyms shows no addresses, so stacks and many locks have no names: "
                 "grant CAP_SYSLOG, and set kernel.kptr_restrict to 0 or 1");
}

int naming_new(struct naming **result, const struct kernel_view *kernel, const char *symbols_path,
               struct lock_places *places)
{
    struct naming *naming = xcalloc(1, sizeof(*naming));

    *result = NULL;
    naming->kernel = *kernel;
    naming->kernel.root = kernel->root ?: "";
    naming->modules = modules_new(naming->kernel.root, kernel->btf);
    read_kallsyms(naming);

    int error = symbol_file_merge(&naming->image, &naming->kernel, symbols_path);

    if (error) {
        naming_free(naming);
        return error;
    }
    frames_fill_machinery(&naming->image, places);
    naming->locks = (struct locks){
        .kernel = &naming->kernel, .image = &naming->image, .modules = naming->modules};
    locks_init(&naming->locks, places);
    *result = naming;
    return 0;
}

void naming_free(struct naming *naming)
{
    if (!naming)
        return;
    locks_free(&naming->locks);
    stacks_free(&naming->stacks);
    modules_free(naming->modules);
    symbols_free(&naming->image);
    free(naming);
}

struct naming_sources naming_sources(const struct naming *naming)
{
    return naming->locks.sources;
}

void naming_refresh(struct naming *naming)
{
    modules_refresh(naming->modules);
    locks_refresh(&naming->locks);
    stacks_sweep(&naming->stacks);
}

struct lock_name naming_lock(struct naming *naming, const struct class_key *key, uint64_t example)
{
    return locks_name(&naming->locks, key, example);
}

const struct stack *naming_stack(struct naming *naming, const __u64 *addresses, unsigned count,
                                 enum stack_cut cut)
{
    return stacks_get(&naming->stacks, &naming->image, modules_symbols(naming->modules), addresses,
                      count, cut);
}

const struct stack *naming_with_user_frames(struct naming *naming, const struct stack *stack,
                                            const char *const *names, unsigned count)
{
    return stacks_extend(&naming->stacks, stack, names, count);
}

const struct stack *naming_outer_stack(struct naming *naming, const struct stack *stack,
                                       unsigned depth)
{
    return stacks_outer(&naming->stacks, stack, depth);
}

size_t naming_code(const struct naming *naming, struct code_range *ranges, size_t room)
{
    return code_find_roles(&naming->image, ranges, room);
}
