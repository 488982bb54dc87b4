/* Typed reads of the running kernel's memory. The harvest thread only. */
#pragma once

#include "exporter/naming/naming.h"
#include "exporter/naming/types.h"

/* The 64-bit word at an address, or 0 if it cannot be read. */
static inline uint64_t kernel_word(const struct kernel_view *kernel, uint64_t address)
{
    uint64_t word = 0;

    return kernel->read(kernel->context, address, &word, sizeof(word)) ? word : 0;
}

/* Reads any number of bytes; false if some are not mapped. */
static inline bool kernel_bytes(const struct kernel_view *kernel, uint64_t address, void *to,
                                size_t size)
{
    for (size_t done = 0; done < size; done += KERNEL_READ_MAX)
        if (!kernel->read(kernel->context, address + done, (char *)to + done,
                          MIN(size - done, KERNEL_READ_MAX)))
            return false;
    return true;
}

/* The word in a member of the struct at an address, or 0. */
static inline uint64_t kernel_member(const struct kernel_view *kernel, uint64_t address,
                                     const char *type, const char *name)
{
    struct field member = type_field(kernel->btf, type_find(kernel->btf, type), name);

    return address && member.type ? kernel_word(kernel, address + member.offset) : 0;
}
