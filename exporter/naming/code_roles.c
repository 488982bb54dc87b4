#include "exporter/naming/code_roles.h"

#include "exporter/naming/naming.h"

/* clang-format off */
/* These switch interrupts or preemption for their callers, or only let time pass. */
static const char *const passed_over[] = {
    "trace_hardirqs_*", "trace_preempt_*", "trace_irq_*", "trace_softirq_*", "preempt_count_*",
    "__local_bh_*", "_local_bh_enable", "irqentry_*", "exit_to_user_mode*", "irq_enter*",
    "irq_exit*", "__irq_exit_rcu", "delay_*", "__delay", "__const_udelay", "__udelay", "__ndelay",
    "ktime_get*", "read_tsc", "read_hpet", "kvm_clock_*", "pvclock_*", "*sched_clock",
    "arch_counter_*", "__x86_indirect_*", "*_return_thunk", "srso_*",
    "__raw_spin_*", "__raw_read_*", "__raw_write_*", NULL};

static const char *const scheduler[] = {
    "finish_task_switch", "schedule*", "__schedule*", "preempt_schedule*", NULL};

static const char *const interrupt_entry[] = {
    "asm_sysvec_*", "sysvec_*", "asm_common_interrupt", "common_interrupt", "el1_interrupt",
    "el0_interrupt", "el1h_64_irq*", NULL};

/* Compilers inline the optimistic spin into the slow path. rwlocks spin only inside traced waits. */
static const char *const rwsem_spin[] = {
    "rwsem_spin_on_owner", "rwsem_optimistic_spin", "rwsem_down_write_slowpath", "osq_lock",
    "osq_unlock", "osq_wait_next", NULL};
static const char *const spinlock_spin[] = {
    "queued_spin_lock_slowpath", "native_queued_spin_lock_slowpath",
    "__pv_queued_spin_lock_slowpath", NULL};
static const char *const softirq_loop[] = {"handle_softirqs", "__do_softirq", NULL};
static const char *const tick[] = {
    "tick_nohz_handler", "tick_nohz_highres_handler", "tick_sched_timer", NULL};
static const char *const signalling[] = {
    "signal_wake_up*", "complete_signal", "__send_signal*", "send_signal*", "do_send_sig_info",
    "zap_other_threads", "task_work_add", "freeze_task", "cgroup_freeze_task", NULL};
/* clang-format on */

bool code_serves_interrupt(const char *function)
{
    return name_matches(function, interrupt_entry) || name_matches(function, softirq_loop);
}

bool code_sends_signal(const char *function)
{
    return name_matches(function, signalling);
}

bool naming_is_interrupt_entry(const char *function)
{
    return name_matches(function, interrupt_entry);
}

static bool has_interrupt_entry(const struct stack *stack)
{
    for (unsigned i = 0; i < stack->depth; i++)
        if (naming_is_interrupt_entry(stack->frames[i]))
            return true;
    return false;
}

bool naming_leaves_interrupt(const struct stack *stack)
{
    return name_matches(stack->function, softirq_loop) && has_interrupt_entry(stack);
}

bool code_answers_for_section(const char *function, enum frame_role role)
{
    if (role == FRAME_INTERRUPT || naming_is_interrupt_entry(function) ||
        name_matches(function, scheduler))
        return true;
    return role == FRAME_WORK && !name_matches(function, passed_over);
}

size_t code_find_roles(const struct symbols *image, struct code_range *ranges, size_t room)
{
    static const char *const *const patterns[] = {[CODE_RWSEM_SPIN] = rwsem_spin,
                                                  [CODE_SPINLOCK_SPIN] = spinlock_spin,
                                                  [CODE_SOFTIRQ_LOOP] = softirq_loop,
                                                  [CODE_TICK] = tick};
    size_t count = 0;

    for (size_t i = 0; i + 1 < image->list.count; i++) {
        const struct symbol *symbol = &image->list.at[i];

        for (unsigned role = CODE_OTHER + 1; role < ARRAY_SIZE(patterns); role++)
            if (count < room && symbol->kind == SYMBOL_FUNCTION &&
                name_matches(symbol_name(image, symbol), patterns[role]))
                ranges[count++] = (struct code_range){symbol->address, symbol[1].address, role};
    }
    return count;
}
