/*
 * In LD_PRELOAD, this library changes what bpf() does, and notes each change on standard error.
 *
 * KLOCK_REFUSE  The kernel seems to refuse the programs named, with commas between them. The name
 *               syscall-kfuncs stands for every SEC("syscall") program that calls a kfunc. Linux
 *               6.2 to 6.9 keep the task kfuncs from that type of program.
 * KLOCK_DETACH  A program only seems to stay on its tracepoint, so that the benchmark can attach
 *               and detach it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_ARGUMENTS 6

static bool is_refused(const char *program)
{
    const char *names = getenv("KLOCK_REFUSE");

    while (names && *names) {
        size_t length = strcspn(names, ",");

        if (length == strlen(program) && strncmp(names, program, length) == 0)
            return true;
        names += length + (names[length] == ',');
    }
    return false;
}

static bool calls_kfunc(const union bpf_attr *load)
{
    const struct bpf_insn *code = (const struct bpf_insn *)(uintptr_t)load->insns;

    for (unsigned i = 0; i < load->insn_cnt; i++)
        if (code[i].code == (BPF_JMP | BPF_CALL) && code[i].src_reg == BPF_PSEUDO_KFUNC_CALL)
            return true;
    return false;
}

/* Puts another descriptor in the place of a link to a tracepoint. */
static void detach(int link)
{
    char tracepoint[64];
    struct bpf_link_info info = {.raw_tracepoint = {(uintptr_t)tracepoint, sizeof(tracepoint)}};
    union bpf_attr query = {.info = {link, sizeof(info), (uintptr_t)&info}};

    if (syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &query, sizeof(query)) == 0 &&
        info.type == BPF_LINK_TYPE_RAW_TRACEPOINT && dup2(STDIN_FILENO, link) == link)
        fprintf(stderr, "klock_detach: %u %s\n", info.prog_id, tracepoint);
}

/* libc has no wrapper for bpf(), so libbpf comes through here. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is reserved */
long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[MAX_ARGUMENTS];
    va_list arguments;

    va_start(arguments, number);
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);

    if (number == SYS_bpf && (int)words[0] == BPF_PROG_LOAD) {
        const union bpf_attr *load = (const union bpf_attr *)words[1];
        const char *program = load->prog_name;

        if (!is_refused(program) && load->prog_type == BPF_PROG_TYPE_SYSCALL && calls_kfunc(load))
            program = "syscall-kfuncs";
        if (is_refused(program)) {
            fprintf(stderr, "klock_refuse: %s\n", program);
            errno = EINVAL;
            return -1;
        }
    }

    long result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);

    if (number == SYS_bpf && result >= 0 && getenv("KLOCK_DETACH") &&
        ((int)words[0] == BPF_RAW_TRACEPOINT_OPEN || (int)words[0] == BPF_LINK_CREATE))
        detach((int)result);
    return result;
}
