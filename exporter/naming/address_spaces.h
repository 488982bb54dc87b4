/* Which file is where in a process's memory. One thread calls in.
 *
 * Reading that can block, on the process's mmap_lock or on a hung file system. So it is done by
 * threads of this module, and the caller waits for them only briefly. */
#pragma once

#include "bpf/shared/user_abi.h"
#include "exporter/naming/elf_image.h"

struct address_spaces;

struct address_spaces *address_spaces_new(void);
void address_spaces_free(struct address_spaces *spaces);

struct code_mapping {
    uint64_t start, end, offset;
    char file[64];                 /* its last name, or what /proc calls memory that is no file */
    const struct elf_image *image; /* NULL if it has not been read */
    bool tried;
};

typedef VEC(struct code_mapping) code_mappings;

/* Starts to read what naming this stack will take, while its process is likely to be there. */
void address_spaces_prepare(struct address_spaces *spaces, uint32_t pid,
                            const struct user_stack *stack);
/* What is known of that process, which may be nothing. Borrowed until the next call. */
const code_mappings *address_spaces_get(struct address_spaces *spaces, uint32_t pid,
                                        const struct user_stack *stack);
const struct code_mapping *code_mapping_at(const code_mappings *mappings, uint64_t address);
