#include "exporter/naming/frames.h"

/* clang-format off */
static const char *const tracing[] = {
    "bpf_trace_run*", "__bpf_trace_*", "__traceiter_*", "trace_contention_*",
    "trace_contended_release", "__trace_contended_release", "bpf_get_stack*", "__bpf_get_stack*",
    "bpf_get_task_stack*", "__bpf_get_task_stack", "get_perf_callchain", "perf_callchain_kernel",
    "stack_trace_save*", "arch_stack_walk", NULL};

static const char *const release[] = {
    "mutex_unlock", "__mutex_unlock*", "ww_mutex_unlock", "up", "__up", "up_read*", "up_write",
    "__up_read", "__up_write", "downgrade_write", "rwsem_wake", "rwsem_downgrade_wake",
    "percpu_up_*", "__percpu_up_*", "rt_mutex_unlock", "rt_mutex_slowunlock",
    "rt_mutex_futex_unlock", "__rt_mutex_futex_unlock", "rt_mutex_postunlock",
    "mark_wakeup_next_waiter", "rt_spin_unlock", "rt_read_unlock", "rt_write_unlock",
    "rwbase_read_unlock", "__rwbase_read_unlock", "rwbase_write_unlock", "__rwbase_write_unlock",
    "rwbase_write_downgrade", NULL};

static const char *const acquire[] = {
    "mutex_lock", "mutex_lock_interruptible*", "mutex_lock_killable*", "mutex_lock_io*",
    "mutex_lock_nested", "_mutex_lock_*", "__mutex_lock*", "mutex_spin_on_owner",
    "mutex_optimistic_spin", "ww_mutex_lock*", "__ww_mutex_lock*", "__ww_rt_mutex_lock", "down",
    "down_interruptible", "down_killable", "down_timeout", "down_read", "down_read_interruptible",
    "down_read_killable*", "down_read_nested", "down_write", "down_write_killable*",
    "down_write_nest*", "__down*", "___down_common", "rwsem_down_*", "rwsem_optimistic_spin",
    "rwsem_spin_on_owner", "osq_lock", "percpu_down_*", "__percpu_down_*", "percpu_rwsem_wait",
    "rt_mutex_lock*", "_rt_mutex_lock*", "__rt_mutex_lock*", "rt_mutex_slowlock*",
    "__rt_mutex_slowlock*", "rt_mutex_wait_proxy_lock", "rtmutex_spin_on_owner", "rt_spin_lock*",
    "rt_read_lock*", "rt_write_lock*", "rtlock_*", "rwbase_read_lock", "__rwbase_read_lock",
    "rwbase_write_lock", NULL};

static const char *const locking[] = {
    "_raw_spin_*", "_raw_read_*", "_raw_write_*", "do_raw_spin_*", "do_raw_read_*",
    "do_raw_write_*", "queued_spin_*", "queued_read_lock*", "queued_write_lock*",
    "native_queued_spin_*", "__native_queued_spin_*", "pv_queued_spin_*", "__pv_queued_spin_*",
    "__raw_callee_save_*", "pv_wait_*", "pv_hybrid_*", "kvm_wait", "raw_spin_rq_*", "osq_*",
    "mutex_trylock", "down_trylock", "down_read_trylock", "down_write_trylock", "rwsem_mark_wake",
    "__ww_mutex_*", "rt_spin_trylock*", "rt_read_trylock", "rt_write_trylock",
    "rt_mutex_slowtrylock", "rt_mutex_adjust_*", "try_to_take_rt_mutex", "task_blocks_on_rt_mutex",
    "wake_q_add", "wake_q_add_safe",
    /* These are handed a primitive and know nothing of what holds it. */
    "lockref_*", "atomic_dec_and_lock", "_atomic_dec_and_*", "atomic_dec_and_mutex_lock",
    "refcount_dec_and_lock*", "refcount_dec_and_mutex_lock", "__wake_up", "__wake_up_common_lock",
    "__wake_up_sync*", "__wake_up_on_current_cpu", "__wake_up_pollfree", "add_wait_queue*",
    "remove_wait_queue", "prepare_to_wait*", "finish_wait", "do_wait_intr*", "prepare_to_swait*",
    "finish_swait", "swake_up_one", "swake_up_all", "complete", "complete_all",
    "complete_on_current_cpu", "completion_done", "try_wait_for_completion", "__cond_resched_lock",
    "__cond_resched_rwlock_*", NULL};

/* These do the kernel's work when they wait for a lock, but are no part of a waker's story. */
static const char *const waking[] = {
    "try_to_wake_up", "trace_sched_waking", "wake_up_process", "wake_up_state", "wake_up_q",
    "rt_mutex_wake_up_q", "rcuwait_wake_up", "*_wake_function", "__wake_up*", "wake_up_bit",
    "wake_up_var", "wake_bit_function", "wake_page_function", "swake_up_*", NULL};

static const char *const scheduling[] = {
    "__switch_to*", "finish_task_switch", "context_switch", "schedule", "__schedule*",
    "schedule_rtlock", "schedule_preempt_disabled", "rt_mutex_schedule", "preempt_schedule*",
    "dynamic_cond_resched",
    "dynamic_might_resched", "dynamic_preempt_schedule*", "irqentry_exit*",
    "raw_irqentry_exit_cond_resched", "dynamic_irqentry_exit_cond_resched",
    "arm64_preempt_schedule_irq", "el1_interrupt", "el1h_64_irq_handler", "wait_woken",
    "__local_bh_enable_ip", NULL};

static const char *const interrupt[] = {
    "asm_sysvec_*", "asm_common_interrupt", "asm_exc_*", "asm_fred_entrypoint_kernel",
    "el1h_64_irq", "el1h_64_sync", NULL};
/* clang-format on */

static bool in_section(const struct symbols *image, uint64_t address, const char *start,
                       const char *end)
{
    return address < symbols_mark(image, end) && address >= symbols_mark(image, start);
}

enum frame_role frame_role(const struct symbols *image, const struct symbol *symbol)
{
    static const struct {
        const char *const *patterns;
        enum frame_role role;
    } roles[] = {{tracing, FRAME_TRACING},       {release, FRAME_RELEASE},
                 {acquire, FRAME_ACQUIRE},       {locking, FRAME_LOCKING},
                 {scheduling, FRAME_SCHEDULING}, {interrupt, FRAME_INTERRUPT}};

    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        if (name_matches(symbol_name(image, symbol), roles[i].patterns))
            return roles[i].role;
    if (in_section(image, symbol->address, "__lock_text_start", "__lock_text_end"))
        return FRAME_LOCKING;
    if (in_section(image, symbol->address, "__sched_text_start", "__sched_text_end"))
        return FRAME_SCHEDULING;
    return FRAME_WORK;
}

bool frame_wakes(const char *function)
{
    return name_matches(function, waking);
}

void frames_fill_machinery(const struct symbols *image, struct lock_places *places)
{
    uint64_t sched_start = symbols_mark(image, "__sched_text_start");
    uint64_t sched_end = symbols_mark(image, "__sched_text_end");
    uint64_t lock_start = symbols_mark(image, "__lock_text_start");
    uint64_t lock_end = symbols_mark(image, "__lock_text_end");
    struct address_range *last = NULL;

    for (size_t i = 0; i + 1 < image->list.count; i++) {
        const struct symbol *symbol = &image->list.at[i];
        uint64_t at = symbol->address;

        if (symbol->kind != SYMBOL_FUNCTION)
            continue;

        const char *name = symbol_name(image, symbol);

        if (!(at >= sched_start && at < sched_end) && !(at >= lock_start && at < lock_end) &&
            !name_matches(name, locking) && !name_matches(name, acquire) &&
            !name_matches(name, release))
            continue;
        if (!last || last->end != at) {
            if (places->machinery_count == MAX_MACHINERY)
                return;
            last = &places->machinery[places->machinery_count++];
            last->start = at;
        }
        last->end = symbol[1].address;
    }
}
