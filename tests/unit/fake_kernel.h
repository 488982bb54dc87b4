/* A small made-up kernel for the naming tests: its BTF, its memory, and a folder with its /proc,
 * /sys and /boot. */
#pragma once

#include "base/buffer.h"
#include "exporter/naming/naming.h"
#include "exporter/naming/types.h"
#include "unit.h"

#include <ftw.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEXT 0xffffffff9a000000ULL
#define DATA (TEXT + 0x80000)
#define HEAP 0xffff888000100000ULL
#define MODULE 0xffffffffc0400000ULL
#define REGION_BYTES 0x100000

static struct {
    struct btf *btf;
    uint8_t *image, *heap;
    char root[32];
    struct buffer kallsyms;
    uint64_t next_function, next_object;
    struct kernel_view view;
    struct lock_places places;
    struct naming *naming;
} fake;

static inline void *fake_memory(uint64_t address, size_t size)
{
    if (address - TEXT <= REGION_BYTES - size)
        return fake.image + (address - TEXT);
    return address - HEAP <= REGION_BYTES - size ? fake.heap + (address - HEAP) : NULL;
}

static inline bool fake_read(UNUSED void *context, uint64_t address, void *to, size_t size)
{
    const void *from = fake_memory(address, size);

    assert_in_range(size, 1, KERNEL_READ_MAX);
    return from && memcpy(to, from, size);
}

static inline void poke(uint64_t address, uint64_t word)
{
    memcpy(fake_memory(address, sizeof(word)), &word, sizeof(word));
}

static inline void poke_empty_list(uint64_t address)
{
    poke(address, address);
    poke(address + 8, address);
}

static inline uint64_t new_object(void)
{
    return fake.next_object += 4096;
}

/* "int", "long", "void*", "name" or "name*" for a struct, and "name[N]". */
static inline int type_named(struct btf *btf, const char *text)
{
    size_t length = strcspn(text, "*[");
    AUTO_FREE char *name = xasprintf("%.*s", (int)length, text);
    int id = btf__find_by_name(btf, name);

    if (text[length] == '[')
        return btf__add_array(btf, 1, id, strtoul(text + length + 1, NULL, 10));
    assert_true(id >= 0 || text[length]);
    return text[length] ? btf__add_ptr(btf, MAX(id, 0)) : id;
}

/* `members` is "type name, type name". Each takes a multiple of 8 bytes. A pointer to a struct
 * that comes later is a void pointer until point_to. */
static inline int add_struct_to(struct btf *btf, const char *name, const char *members)
{
    char types[16][40], names[16][40];
    int ids[16], count = 0, used = 0;
    uint32_t offsets[17] = {0};

    for (; sscanf(members, " %39s %39[a-z_0-9]%n", types[count], names[count], &used) == 2;
         members += used + (members[used] == ','), count++) {
        ids[count] = type_named(btf, types[count]);
        offsets[count + 1] = offsets[count] + roundup(type_size(btf, ids[count]), 8);
    }

    int id = btf__add_struct(btf, name, offsets[count]);

    for (int i = 0; i < count; i++)
        assert_int_equal(btf__add_field(btf, names[i], ids[i], offsets[i] * 8, 0), 0);
    return id;
}

static inline int add_struct(const char *name, const char *members)
{
    return add_struct_to(fake.btf, name, members);
}

static inline struct field member_of(const char *type, const char *name)
{
    struct field member = type_field(fake.btf, type_find(fake.btf, type), name);

    assert_true(member.type);
    return member;
}

static inline void point_to(const char *type, const char *member, const char *pointee)
{
    ((struct btf_type *)btf__type_by_id(fake.btf, member_of(type, member).type))->type =
        type_find(fake.btf, pointee);
}

static inline void add_prototype(struct btf *btf, const char *function, const char *parameter)
{
    int type = type_named(btf, parameter), prototype = btf__add_func_proto(btf, 0);

    btf__add_func_param(btf, "argument", type);
    btf__add_func(btf, function, BTF_FUNC_STATIC, prototype);
}

static inline void add_symbol(uint64_t address, char type, const char *name)
{
    buffer_printf(&fake.kallsyms, "%016lx %c %s\n", address, type, name);
}

/* Returns an address inside the new function, which is 256 bytes long. */
static inline uint64_t add_function(const char *name)
{
    add_symbol(fake.next_function += 256, 't', name);
    return fake.next_function + 64;
}

static inline uint64_t add_cache(const char *name, uint32_t object_size, int users)
{
    uint64_t cache = new_object();

    poke(cache + member_of("kmem_cache", "name").offset, cache + 256);
    poke(cache + member_of("kmem_cache", "object_size").offset, object_size);
    poke(cache + member_of("kmem_cache", "refcount").offset, users);
    memcpy(fake_memory(cache + 256, 64), name, strlen(name) + 1);
    return cache;
}

/* Replaces a file under the root in one step, and returns its path until the next call. */
static inline const char *write_file(const char *name, const void *bytes, size_t size)
{
    static char path[256];
    AUTO_FREE char *scratch = xasprintf("%s/scratch", fake.root);
    FILE *file = fopen(scratch, "w");

    snprintf(path, sizeof(path), "%s/%s", fake.root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
    assert_int_equal(rename(scratch, path), 0);
    return path;
}

static inline const char *write_text(const char *name, const char *text)
{
    return write_file(name, text, strlen(text));
}

static inline int boot_with(const char *symbols_path)
{
    naming_free(fake.naming);
    memset(&fake.places, 0, sizeof(fake.places));
    write_text("proc/kallsyms", buffer_text(&fake.kallsyms));
    return naming_new(&fake.naming, &fake.view, symbols_path, &fake.places);
}

static inline void boot(void)
{
    assert_int_equal(boot_with(NULL), 0);
}

static inline struct lock_name name_of(struct class_key key, uint64_t example)
{
    return naming_lock(fake.naming, &key, example);
}

static inline struct lock_name name_of_static(uint64_t address, enum wait_kind lock, uint64_t site)
{
    return name_of(
        (struct class_key){.place = PLACE_STATIC, .where = address, .type = lock, .site = site},
        address);
}

static inline int fake_set_up(UNUSED void **state)
{
    memset(&fake, 0, sizeof(fake));
    snprintf(fake.root, sizeof(fake.root), "/tmp/klock-naming-XXXXXX");
    fake.btf = btf__new_empty();
    fake.image = xcalloc(1, REGION_BYTES);
    fake.heap = xcalloc(1, REGION_BYTES);
    fake.next_function = TEXT;
    fake.next_object = HEAP;
    fake.view = (struct kernel_view){
        .btf = fake.btf, .read = fake_read, .slab_kfunc = true, .root = mkdtemp(fake.root)};
    btf__set_pointer_size(fake.btf, 8);
    btf__add_int(fake.btf, "int", 4, BTF_INT_SIGNED);
    btf__add_int(fake.btf, "long", 8, BTF_INT_SIGNED);
    add_struct("list_head", "void* next, void* prev");
    add_struct("qspinlock", "int val");
    add_struct("raw_spinlock", "qspinlock raw_lock");
    add_struct("spinlock", "raw_spinlock rlock");
    add_struct("mutex", "long owner, raw_spinlock wait_lock, list_head wait_list");
    add_struct("rw_semaphore", "long count, raw_spinlock wait_lock, list_head wait_list");
    add_struct("wait_queue_head", "spinlock lock, list_head head");
    add_struct("kmem_cache", "int object_size, int refcount, void* ctor, void* name");
    add_symbol(TEXT, 'T', "_stext");
    add_symbol(DATA - 4096, 'T', "_etext");
    return !fake.view.root;
}

static inline int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                               UNUSED struct FTW *walk)
{
    return remove(path);
}

static inline int fake_tear_down(UNUSED void **state)
{
    naming_free(fake.naming);
    btf__free(fake.btf);
    free(fake.image);
    free(fake.heap);
    buffer_free(&fake.kallsyms);
    return nftw(fake.root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#define KERNEL_TEST(name) cmocka_unit_test_setup_teardown(name, fake_set_up, fake_tear_down)

#define assert_name(result, expected, is_conclusive)         \
    do {                                                     \
        struct lock_name result_ = (result);                 \
        assert_string_equal(result_.name, expected);         \
        assert_int_equal(result_.conclusive, is_conclusive); \
    } while (0)
