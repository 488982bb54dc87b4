/* Questions about locks, put to BTF. Types are given by id, and 0 is "none". Any thread. */
#pragma once

#include "base/util.h"
#include "bpf/shared/classes.h"

#include <bpf/btf.h>

/* The type without its typedefs and qualifiers. */
uint32_t type_resolve(const struct btf *btf, uint32_t id);
uint32_t type_size(const struct btf *btf, uint32_t id);
const char *type_name(const struct btf *btf, uint32_t id);
/* The struct of that name. Searches all the types. */
uint32_t type_find(const struct btf *btf, const char *name);
/* The struct that a pointer type points to. */
uint32_t type_pointee(const struct btf *btf, uint32_t id);
/* Whether the struct ends in an array of no fixed length. */
bool type_is_open_ended(const struct btf *btf, uint32_t id);

struct field {
    uint32_t type, offset;
};

/* Looks inside anonymous structs and unions too. */
struct field type_field(const struct btf *btf, uint32_t id, const char *name);

/* Whether a lock of that type lies at an offset into a type. If so, `name` (which may be NULL)
 * gets its interned struct.member, or NULL when the whole type is only a locking primitive. */
bool type_lock_at(const struct btf *btf, uint32_t id, uint32_t offset, enum wait_kind lock,
                  const char **name);

/* Whether a struct `inner` is embedded at an offset into a type, or with `pointer`, whether a
 * pointer to one is there. An `inner` of 0 then stands for void. */
bool type_holds(const struct btf *btf, uint32_t id, uint32_t offset, uint32_t inner, bool pointer);

/* The lock type whose tracepoints pass the address of a struct of that name, or -1. */
int type_traced_lock(const char *name);
/* Whether a struct of that name is only a locking or waiting primitive. */
bool type_is_primitive(const char *name);

enum part_kind {
    PART_LOCK,    /* also the locks inside a lock, such as a mutex's wait_lock */
    PART_POINTER, /* not in a union */
    PART_LIST,    /* a list_head that is not in a union */
    PART_NUMBER,  /* of 32 bits, and not in a union */
};

struct type_part {
    enum part_kind kind;
    enum wait_kind lock;
    uint32_t type, offset;
    uint32_t name_offset; /* of the innermost member, in BTF's strings */
    bool in_lock;         /* it belongs to a sleeping lock or an rwlock */
};

/* Visits a type's parts in order, until `visit` returns false. Of a long array, only the first
 * elements are visited. Returns whether it got to the end. */
typedef bool part_visitor(void *context, const struct type_part *part);
bool type_walk(const struct btf *btf, uint32_t id, part_visitor *visit, void *context);
