/* Tells from machine code whether interrupts had just been turned on. Pure, for BPF and for tests.
 *
 * A tick that the kernel kept waiting arrives right after the instruction that lets it in. One that
 * a hypervisor, firmware or another interrupt kept waiting arrives anywhere. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* The code just before the interrupted address. */
#define CODE_BEFORE 16

union code_before {
    __u8 bytes[CODE_BEFORE];
    __u32 words[CODE_BEFORE / 4];
};

#define X86_STI 0xfb
#define X86_HLT 0xf4
#define X86_LONGEST_SHADOW 10

/* Opcodes after which 0xfb names two registers, as in mov %rdi,%rbx. */
static inline bool x86_takes_operand(__u8 opcode)
{
    return (opcode < 0x40 && (opcode & 4) == 0 && (opcode & 1)) ||
           (opcode >= 0x80 && opcode <= 0x8b) || opcode == 0xc1;
}

/* One more instruction runs after sti. Code cannot be decoded backwards, so this rules out the
 * usual other meanings of that byte: an operand, and a part of a negative number. After sti and hlt
 * the CPU was asleep. */
static inline bool x86_has_sti_at(const union code_before *code, __u32 at)
{
    __u8 next = code->bytes[at + 1];

    return code->bytes[at] == X86_STI && next != 0xff && next != X86_HLT &&
           !x86_takes_operand(code->bytes[at - 1]);
}

static inline bool x86_follows_irq_enable(const union code_before *code)
{
    for (__u32 at = CODE_BEFORE - 1 - X86_LONGEST_SHADOW; at < CODE_BEFORE - 1; at++)
        if (x86_has_sti_at(code, at))
            return true;
    return false;
}

/* A write to DAIFClr, DAIF or ICC_PMR_EL1, which may take effect a few instructions later. */
static inline bool arm64_follows_irq_enable(const union code_before *code)
{
    for (__u32 at = 0; at < CODE_BEFORE / 4; at++) {
        __u32 word = code->words[at], any_register = word & ~0x1fU;

        if ((word & 0xfffff2ff) == 0xd50342ff || any_register == 0xd51b4220 ||
            any_register == 0xd5184600)
            return true;
    }
    return false;
}
