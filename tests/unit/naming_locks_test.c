/* Locks in allocated objects, per-CPU data and page tables. */
#include "exporter/naming/catalog.h"
#include "fake_kernel.h"

static struct lock_name in_slab(uint64_t cache, uint64_t object, uint32_t offset,
                                enum wait_kind lock, uint64_t site)
{
    naming_refresh(fake.naming);
    return name_of(
        (struct class_key){
            .place = PLACE_SLAB, .where = cache, .offset = offset, .type = lock, .site = site},
        object + offset);
}

static struct lock_name elsewhere(uint64_t address, enum wait_kind lock, uint64_t site)
{
    return name_of((struct class_key){.place = PLACE_OTHER, .type = lock, .site = site}, address);
}

static uint64_t function_taking(const char *name, const char *parameter)
{
    add_prototype(fake.btf, name, parameter);
    return add_function(name);
}

TEST(a_name_is_the_innermost_struct_that_is_no_primitive)
{
    const char *name;

    add_struct("lockref", "spinlock lock");
    add_struct("inner", "lockref __ref, wait_queue_head queue, mutex mutex");

    int outer = add_struct("outer", "long first, inner[3] items");

    for (uint32_t item = 8; item < 8 + 3 * 64; item += 64) {
        assert_true(type_lock_at(fake.btf, outer, item, LOCK_SPINLOCK, &name));
        assert_string_equal(name, "inner.ref");
        assert_true(type_lock_at(fake.btf, outer, item + 8, LOCK_SPINLOCK, &name));
        assert_string_equal(name, "inner.queue");
        /* A mutex's own spinlock. */
        assert_true(type_lock_at(fake.btf, outer, item + 40, LOCK_SPINLOCK, &name));
        assert_string_equal(name, "inner.mutex");
        assert_false(type_lock_at(fake.btf, outer, item + 32, LOCK_RWSEM, &name));
    }
    assert_false(type_lock_at(fake.btf, outer, 8 + 3 * 64, LOCK_SPINLOCK, &name));
}

TEST(a_union_of_two_locks_names_neither)
{
    int spinlock = type_named(fake.btf, "spinlock"), both = btf__add_union(fake.btf, NULL, 8);

    btf__add_field(fake.btf, "one", spinlock, 0, 0);
    btf__add_field(fake.btf, "other", spinlock, 0, 0);

    int holder = btf__add_struct(fake.btf, "holder", 8);

    btf__add_field(fake.btf, NULL, both, 0, 0);
    assert_false(type_lock_at(fake.btf, holder, 0, LOCK_SPINLOCK, NULL));
}

TEST(on_real_time_kernels_a_spinlock_is_an_rt_mutex)
{
    const char *name;

    add_struct("rt_mutex_base", "raw_spinlock wait_lock, void* owner");
    add_struct("rwbase_rt", "int readers, rt_mutex_base rtmutex");

    int holder = add_struct("holder", "rt_mutex_base lock, rwbase_rt sem");

    assert_true(type_lock_at(fake.btf, holder, 0, LOCK_RT_MUTEX, &name));
    assert_string_equal(name, "holder.lock");
    assert_true(type_lock_at(fake.btf, holder, 16, LOCK_RT_RWLOCK, &name));
    assert_string_equal(name, "holder.sem");
    assert_true(type_lock_at(fake.btf, holder, 24, LOCK_RT_MUTEX, &name));
    assert_string_equal(name, "holder.sem");
}

TEST(per_cpu_locks_are_found_from_the_run_queue)
{
    int queue = btf__add_var(fake.btf, "runqueues", 0, add_struct("rq", "long n, spinlock __lock"));
    int bare = btf__add_var(fake.btf, "bare_lock", 0, type_named(fake.btf, "spinlock"));
    struct class_key key = {.place = PLACE_PERCPU, .offset = 72};

    btf__add_datasec(fake.btf, ".data..percpu", 80);
    btf__add_datasec_var_info(fake.btf, bare, 0, 8);
    btf__add_datasec_var_info(fake.btf, queue, 64, 16);
    fake.view.run_queue = HEAP + 8192 + 64;
    fake.view.percpu_deltas = (const int64_t[]){0, -4096};
    fake.view.cpu_count = 2;
    boot();
    assert_int_equal(fake.places.percpu_size, 80);
    assert_int_equal(fake.places.percpu_starts[0], HEAP + 4096);
    assert_int_equal(fake.places.percpu_starts[1], HEAP + 8192);
    assert_name(name_of(key, 0), "rq.lock", true);
    key.offset = 0;
    assert_name(name_of(key, 0), "bare_lock", true);
    key.offset = 64;
    assert_name(name_of(key, 0), "@unknown", false);
}

TEST(paths_lead_from_the_task_to_structs_with_locks)
{
    add_struct("net", "long id, spinlock nsid_lock");
    add_struct("nsproxy", "long count, net* net_ns");
    add_struct("mm_struct", "long users, rw_semaphore mmap_lock");
    add_struct("cred", "long uid");
    add_struct("task_struct", "cred* cred, nsproxy* nsproxy, mm_struct* mm, spinlock alloc_lock");
    boot();

    const struct task_path expected[] = {{0, 32, 0}, {0, 40, 16}, {0, 0, 8}, {2, 16, 8}};
    struct class_key key = {.place = PLACE_PATH, .where = 1, .offset = 8, .type = LOCK_RWSEM};

    assert_int_equal(fake.places.path_count, ARRAY_SIZE(expected));
    assert_memory_equal(fake.places.paths, expected, sizeof(expected));
    assert_name(name_of(key, 0), "mm_struct.mmap_lock", true);
}

TEST(page_table_locks_are_found_from_the_tasks_stack)
{
    uint64_t area = new_object(), pages = new_object();

    add_struct("page", "long[5] words, spinlock ptl, long[2] counts");
    add_struct("vm_struct", "void* pages");
    add_struct("task_struct", "vm_struct* stack_vm_area");
    poke(fake.view.task = new_object(), area);
    poke(area, pages);
    poke(pages, 0xffffea0000123440);
    boot();
    assert_int_equal(fake.places.pages.start, 0xffffea0000000000);
    assert_true(fake.places.pages.end > 0xffffea0000123440);
    assert_name(name_of((struct class_key){.place = PLACE_PAGE, .offset = 40}, 0), "page.ptl",
                true);
}

TEST(a_cache_of_one_type_is_conclusive_until_it_is_merged)
{
    add_struct("inode", "long number, rw_semaphore i_rwsem");
    add_struct("shmem_inode_info", "long[4] own, inode vfs_inode");

    uint64_t cache = add_cache("shmem_inode_cache", 72, 1), object = new_object();

    boot();
    assert_name(in_slab(cache, object, 40, LOCK_RWSEM, 0), "inode.i_rwsem", true);
    assert_name(in_slab(cache, object, 40, LOCK_MUTEX, 0), "@unknown", false);
    poke(cache + member_of("kmem_cache", "refcount").offset, 2);
    assert_name(in_slab(cache, object, 40, LOCK_RWSEM, 0), "@unknown", false);
}

TEST(a_cache_that_only_shares_a_structs_name_proves_nothing)
{
    add_struct("request", "mutex lock");
    boot();
    assert_name(in_slab(add_cache("request", 512, 1), new_object(), 0, LOCK_MUTEX, 0), "@unknown",
                false);
}

TEST(a_parameter_that_fits_names_a_kmalloc_object)
{
    add_struct("widget", "long id, mutex lock, long[16] rest");
    add_struct("gadget", "long id, mutex guard, long[17] rest");
    add_struct("small", "long id, mutex lock");
    add_struct("handle", "widget* widget");
    add_struct("pair", "widget* widget, gadget* gadget");

    uint64_t cache = add_cache("kmalloc-cg-192", 192, 1), object = new_object();
    uint64_t direct = function_taking("spin", "widget*"), on = function_taking("open", "handle*");
    uint64_t both = function_taking("swap", "pair*"), wrong = function_taking("tiny", "small*");

    boot();
    assert_name(in_slab(cache, object, 8, LOCK_MUTEX, direct), "widget.lock", false);
    assert_name(in_slab(cache, object, 8, LOCK_MUTEX, on), "widget.lock", false);
    assert_name(in_slab(cache, object, 8, LOCK_MUTEX, both), "@swap", false);
    assert_name(in_slab(cache, object, 8, LOCK_MUTEX, wrong), "@tiny", false);
    assert_name(in_slab(cache, object, 16, LOCK_MUTEX, direct), "@spin", false);
    /* The same address, seen with no site, inherits nothing. */
    assert_name(in_slab(cache, object, 8, LOCK_MUTEX, 0), "@unknown", false);
}

TEST(the_objects_memory_decides_between_rivals_and_can_refute_a_parameter)
{
    add_struct("widget", "mutex lock, list_head parts, long[2] rest");
    add_struct("gadget", "mutex guard, long[2] rest, list_head parts");
    add_struct("pair", "widget* widget, gadget* gadget");

    uint64_t cache = add_cache("kmalloc-64", 64, 1), object = new_object();
    uint64_t both = function_taking("swap", "pair*"), direct = function_taking("spin", "widget*");

    poke(object + 32, 7);
    poke_empty_list(object + 48);
    boot();
    assert_name(in_slab(cache, object, 0, LOCK_MUTEX, both), "gadget.guard", false);
    assert_name(in_slab(cache, object, 0, LOCK_MUTEX, direct), "@spin", false);
}

TEST(a_back_pointer_proves_a_struct_whoever_takes_its_lock)
{
    add_struct("dentry", "long[3] name, void* d_sb");
    add_struct("super_block", "long[2] id, dentry* s_root, rw_semaphore s_umount, list_head all");
    point_to("dentry", "d_sb", "super_block");

    uint64_t block = new_object(), twin = new_object(), root = new_object();
    uint64_t site = add_function("anyone"), other = add_function("other");

    poke(block + 16, root);
    poke(twin + 16, root);
    poke(root + 24, block);
    poke_empty_list(block + 56);
    poke_empty_list(twin + 56);
    boot();
    assert_name(elsewhere(block + 24, LOCK_RWSEM, site), "super_block.s_umount", false);
    assert_name(elsewhere(twin + 24, LOCK_RWSEM, other), "@other", false);
    assert_name(elsewhere(block + 24, LOCK_RWSEM, 0), "@unknown", false);

    /* The name outlasts the object. */
    memset(fake_memory(block, 72), 0x55, 72);
    for (int harvest = 0; harvest < 20; harvest++) {
        naming_refresh(fake.naming);
        assert_name(elsewhere(block + 24, LOCK_RWSEM, site), "super_block.s_umount", false);
    }
}

TEST(code_without_a_symbol_gets_no_kernel_name_from_leftovers)
{
    add_struct("pipe", "mutex mutex, list_head a, list_head b, list_head c, list_head d");

    uint64_t cache = add_cache("kmalloc-96", 96, 1), object = new_object();
    uint64_t site = add_function("anyone");

    for (int i = 0; i < 4; i++)
        poke_empty_list(object + 32 + 16 * i);
    boot();
    assert_name(in_slab(cache, object, 0, LOCK_MUTEX, site), "pipe.mutex", false);
    assert_name(in_slab(cache, object, 0, LOCK_MUTEX, MODULE), "@unknown", false);
}

TEST(a_struct_that_the_function_is_named_after_is_believed_only_without_rivals)
{
    add_struct("ida", "spinlock lock, void* head");
    add_struct("bin", "list_head items, long count, spinlock lock");
    add_struct("pool", "bin* bins, list_head all, long id, spinlock guard");

    uint64_t alone = function_taking("ida_free", "ida*"),
             rivalled = function_taking("pool_add", "pool*");
    uint64_t bin = new_object() + 8;

    poke_empty_list(bin);
    boot();
    assert_name(elsewhere(new_object(), LOCK_SPINLOCK, alone), "ida.lock", false);
    assert_name(elsewhere(bin + 24, LOCK_SPINLOCK, rivalled), "@pool_add", false);
}

TEST(a_table_of_bare_locks_has_one_name_at_every_offset)
{
    add_struct("unix_table", "spinlock* locks");

    uint64_t cache = add_cache("kmalloc-2k", 2048, 1), table = new_object(), object = new_object();
    uint64_t site = add_function("unix_release_sock"), other = add_function("unix_other");

    poke(object + 16, HEAP);
    boot();
    assert_name(in_slab(cache, table, 144, LOCK_SPINLOCK, site), "unix_table.locks", true);
    assert_name(in_slab(cache, table, 368, LOCK_SPINLOCK, site), "unix_table.locks", true);
    assert_name(in_slab(cache, object, 144, LOCK_SPINLOCK, other), "@unix_other", false);
}

TEST(a_known_cache_may_be_smaller_than_its_struct)
{
    add_struct("task_struct", "spinlock pi_lock, long[512] registers");
    boot();
    assert_name(in_slab(add_cache("task_struct", 1024, 1), new_object(), 0, LOCK_SPINLOCK, 0),
                "task_struct.pi_lock", true);
}

TEST(where_slabs_cannot_be_found_a_hint_needs_only_a_little_shape)
{
    add_struct("file", "mutex f_pos_lock, void* f_op, void* f_inode");

    uint64_t site = add_function("__fdget_pos"), file = new_object();

    poke(file + 32, DATA);
    poke(file + 40, HEAP);
    boot();
    assert_name(elsewhere(file, LOCK_MUTEX, site), "@__fdget_pos", false);
    fake.view.slab_kfunc = false;
    boot();
    assert_name(elsewhere(file, LOCK_MUTEX, site), "file.f_pos_lock", false);
}

TEST(a_per_cpu_pointer_is_no_fault)
{
    add_struct("percpu_counter", "spinlock lock, long count, list_head list, int* counters");

    uint64_t site = function_taking("__percpu_counter_sum", "percpu_counter*");
    uint64_t cache = add_cache("kmalloc-192", 192, 1), object = new_object();

    poke_empty_list(object + 24);
    poke(object + 40, 0x3a5c4);
    boot();
    assert_name(in_slab(cache, object, 8, LOCK_SPINLOCK, site), "percpu_counter.lock", false);
}

TEST(a_hint_applies_only_if_the_kernel_has_its_member)
{
    uint64_t site = add_function("futex_wake"), bucket = new_object();

    boot();
    assert_name(elsewhere(bucket + 8, LOCK_SPINLOCK, site), "@futex_wake", false);
    add_struct("futex_hash_bucket", "int waiters, spinlock lock, list_head chain");
    poke_empty_list(bucket + 16);
    boot();
    assert_name(elsewhere(bucket + 8, LOCK_SPINLOCK, site), "futex_hash_bucket.lock", false);
    assert_name(elsewhere(bucket + 8, LOCK_MUTEX, site), "@futex_wake", false);
}

TEST(prototypes_are_found_in_any_order)
{
    enum {
        COUNT = 1000
    };
    struct catalog catalog;
    int ids[COUNT];
    char name[16];

    /* The first half ascend, and the rest are shuffled. */
    for (int i = 0; i < COUNT; i++) {
        int number = i < COUNT / 2 ? i : COUNT / 2 + i * 77 % (COUNT / 2);

        snprintf(name, sizeof(name), "f%03d", number);
        ids[number] = btf__add_func_proto(fake.btf, 0);
        btf__add_func(fake.btf, name, BTF_FUNC_STATIC, ids[number]);
    }
    catalog_build(&catalog, fake.btf);
    for (int i = 0; i < COUNT; i++) {
        snprintf(name, sizeof(name), "f%03d", i);
        assert_ptr_equal(catalog_prototype(&catalog, name), btf__type_by_id(fake.btf, ids[i]));
    }
    assert_null(catalog_prototype(&catalog, "f1000"));
    assert_null(catalog_prototype(&catalog, "mutex"));
    catalog_free(&catalog);
}

TEST(a_class_in_use_keeps_its_name_while_others_come_and_go)
{
    add_struct("pipe", "mutex mutex, list_head a, list_head b, list_head c, list_head d");

    uint64_t cache = add_cache("kmalloc-96", 96, 1), object = new_object();
    uint64_t site = add_function("anyone"), passing = MODULE;

    for (int i = 0; i < 4; i++)
        poke_empty_list(object + 32 + 16 * i);
    boot();
    assert_name(in_slab(cache, object, 0, LOCK_MUTEX, site), "pipe.mutex", false);
    memset(fake_memory(object, 96), 0x55, 96);
    for (int harvest = 0; harvest < 20; harvest++) {
        for (int i = 0; i < 1000; i++)
            elsewhere(0, LOCK_MUTEX, passing++);
        assert_name(in_slab(cache, object, 0, LOCK_MUTEX, site), "pipe.mutex", false);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KERNEL_TEST(a_name_is_the_innermost_struct_that_is_no_primitive),
        KERNEL_TEST(a_union_of_two_locks_names_neither),
        KERNEL_TEST(on_real_time_kernels_a_spinlock_is_an_rt_mutex),
        KERNEL_TEST(per_cpu_locks_are_found_from_the_run_queue),
        KERNEL_TEST(paths_lead_from_the_task_to_structs_with_locks),
        KERNEL_TEST(page_table_locks_are_found_from_the_tasks_stack),
        KERNEL_TEST(a_cache_of_one_type_is_conclusive_until_it_is_merged),
        KERNEL_TEST(a_cache_that_only_shares_a_structs_name_proves_nothing),
        KERNEL_TEST(a_parameter_that_fits_names_a_kmalloc_object),
        KERNEL_TEST(the_objects_memory_decides_between_rivals_and_can_refute_a_parameter),
        KERNEL_TEST(a_back_pointer_proves_a_struct_whoever_takes_its_lock),
        KERNEL_TEST(code_without_a_symbol_gets_no_kernel_name_from_leftovers),
        KERNEL_TEST(a_struct_that_the_function_is_named_after_is_believed_only_without_rivals),
        KERNEL_TEST(a_table_of_bare_locks_has_one_name_at_every_offset),
        KERNEL_TEST(a_known_cache_may_be_smaller_than_its_struct),
        KERNEL_TEST(where_slabs_cannot_be_found_a_hint_needs_only_a_little_shape),
        KERNEL_TEST(a_per_cpu_pointer_is_no_fault),
        KERNEL_TEST(a_hint_applies_only_if_the_kernel_has_its_member),
        KERNEL_TEST(prototypes_are_found_in_any_order),
        KERNEL_TEST(a_class_in_use_keeps_its_name_while_others_come_and_go),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
