#include "base/clock.h"
#include "base/util.h"
#include "exporter/workloads/workloads.h"
#include "unit.h"

#include <ftw.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define UID "0a1b2c3d-1111-2222-3333-444455556666"
#define UID_ "0a1b2c3d_1111_2222_3333_444455556666"
#define STATIC_UID "99999999aaaaaaaabbbbbbbbcccccccc"
#define BRIEF_UID "11111111aaaaaaaabbbbbbbbcccccccc"
#define NEXT_UID "22222222aaaaaaaabbbbbbbbcccccccc"
#define DIGITS "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcde"
#define ID DIGITS "f"
#define OTHER_ID DIGITS "0"
#define SLICE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID_ ".slice"
#define PLAIN "/kubepods/burstable/pod" UID
#define KIND \
    "/system.slice/docker-" OTHER_ID ".scope/kubelet.slice/kubelet-kubepods-pod" UID_ ".slice"
#define MIXED "/system.slice/containerd.service/kubepods-burstable-pod" UID_ ".slice"
#define HELD CLEANUP(ref_put_indirect) const struct workload

static char folder[32];

static void link_log(const char *name, const char *target)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

    assert_int_equal(symlink(target, path), 0);
}

static int make_folder(UNUSED void **state)
{
    snprintf(folder, sizeof(folder), "/tmp/klock-logs-XXXXXX");
    assert_non_null(mkdtemp(folder));
    link_log("web-0_shop_nginx-proxy-" ID ".log",
             "/var/log/pods/shop_web-0_" UID "/nginx-proxy/0.log");
    link_log("stray.log", "nowhere");
    link_log("no-underscores-" OTHER_ID ".log", "nowhere");
    return 0;
}

static int remove_entry(const char *path, UNUSED const struct stat *info, UNUSED int kind,
                        UNUSED struct FTW *place)
{
    return remove(path);
}

static int remove_folder(UNUSED void **state)
{
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void wait_for_pod(struct workloads *workloads, const char *path, const char *pod)
{
    for (uint64_t end_ns = clock_now_ns() + 30 * NS_PER_S; clock_now_ns() < end_ns; usleep(5000)) {
        workloads_refresh(workloads, clock_now_ns());

        HELD *workload = workloads_resolve(workloads, path);

        if (strcmp(workload->pod, pod) == 0)
            return;
    }
    fail_msg("%s was not named %s", path, pod);
}

static struct workloads *start(bool per_container)
{
    struct workloads *workloads =
        workloads_new(&(struct workloads_options){folder, 2, per_container, 2048});

    wait_for_pod(workloads, PLAIN, "web-0");
    return workloads;
}

TEST(every_runtime_and_driver_gives_the_names)
{
    static const struct {
        const char *pod, *container, *below, *name;
    } layouts[] = {
        {SLICE, "/cri-containerd-" ID ".scope", "", "nginx-proxy"},
        {SLICE, "/crio-" ID ".scope", "/container", "nginx-proxy"},
        {SLICE, "/docker-" ID ".scope", "", "nginx-proxy"},
        {PLAIN, "/" ID, "", "nginx-proxy"},
        {PLAIN, "/crio-" ID, "", "nginx-proxy"},
        {KIND, "/cri-containerd-" ID ".scope", "", "nginx-proxy"},
        {MIXED, ":cri-containerd:" ID, "", "nginx-proxy"},
        {PLAIN, "/" ID, "/docker/" OTHER_ID, "nginx-proxy"},
        {PLAIN, "/" ID, "/kubepods/pod" STATIC_UID "/" OTHER_ID, "nginx-proxy"},
        {SLICE, "", "/crio-conmon-" ID ".scope", ""},
        {SLICE, "/cri-containerd-" OTHER_ID ".scope", "", ""}, /* the sandbox */
    };
    struct workloads *pods = start(false), *containers = start(true);
    HELD *reference = workloads_resolve(pods, PLAIN);

    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        AUTO_FREE char *label = xasprintf("%s%s", layouts[i].pod, layouts[i].container);
        AUTO_FREE char *path = xasprintf("%s%s", label, layouts[i].below);
        HELD *pod = workloads_resolve(pods, path);
        HELD *container = workloads_resolve(containers, path);

        assert_string_equal(pod->path, path);
        assert_string_equal(pod->cgroup, layouts[i].pod);
        assert_string_equal(pod->namespace, "shop");
        assert_string_equal(pod->pod, "web-0");
        assert_string_equal(pod->container, "");
        assert_false(pod->provisional);
        assert_string_equal(container->cgroup, label);
        assert_string_equal(container->pod, "web-0");
        assert_string_equal(container->container, layouts[i].name);
        assert_int_equal(container->tenant, reference->tenant);
    }
    workloads_free(pods);
    workloads_free(containers);
}

TEST(other_cgroups_fold_to_the_depth)
{
    static const char *const cases[][2] = {
        {"/", "/"},
        {"/a/b", "/a/b"},
        {"/a/b/c/d", "/a/b"},
        {"/docker/" ID, "/docker/" ID},
        {"/a/tripod" UID "/x", "/a/tripod" UID},
        {"/a/pod" UID "0/x", "/a/pod" UID "0"},
        {"/cut\xc3", "/cut\xef\xbf\xbd"},
        {"interrupt", "interrupt"},
    };
    struct workloads *workloads = start(false);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        HELD *workload = workloads_resolve(workloads, cases[i][0]);

        assert_string_equal(workload->cgroup, cases[i][1]);
        assert_string_equal(workload->pod, "");
        assert_false(workload->provisional);
    }
    workloads_free(workloads);
}

TEST(a_new_pod_is_provisional_for_a_while_and_named_later)
{
    const char *path = "/kubepods/pod" STATIC_UID "/" OTHER_ID;
    struct workloads *workloads = start(false);
    HELD *first = workloads_resolve(workloads, path);

    assert_true(first->provisional);
    workloads_refresh(workloads, clock_now_ns() + 3 * NS_PER_S);

    HELD *later = workloads_resolve(workloads, path);

    assert_false(later->provisional);
    assert_string_equal(later->pod, "");
    link_log("etcd_kube-system_etcd-" OTHER_ID ".log", "nowhere");
    wait_for_pod(workloads, path, "etcd");
    workloads_free(workloads);
}

TEST(churn_leaves_the_cache_bounded)
{
    struct workloads *workloads =
        workloads_new(&(struct workloads_options){.depth = 3, .most_cgroups = 2048});
    HELD *first = workloads_resolve(workloads, "/first");

    assert_false(ref_is_last(first));
    workloads_refresh(workloads, clock_now_ns() + 1);
    for (int i = 0; i < 10000; i++) {
        AUTO_FREE char *path = xasprintf("/job-%d", i);

        ref_put(workloads_resolve(workloads, path));
    }
    workloads_refresh(workloads, clock_now_ns());
    assert_true(ref_is_last(first));

    HELD *idle = workloads_resolve(workloads, "/idle");

    workloads_refresh(workloads, clock_now_ns() + 600 * NS_PER_S);
    assert_true(ref_is_last(idle));
    workloads_free(workloads);
}

TEST(every_cgroup_that_the_kernel_side_has_room_for_is_remembered)
{
    struct workloads *workloads = start(false);
    HELD *first = workloads_resolve(workloads, PLAIN);

    for (int i = 0; i < 2000; i++) {
        AUTO_FREE char *path = xasprintf("/job-%d", i);

        ref_put(workloads_resolve(workloads, path));
    }
    workloads_refresh(workloads, clock_now_ns());

    HELD *again = workloads_resolve(workloads, PLAIN);

    assert_ptr_equal(again, first);
    workloads_free(workloads);
}

TEST(a_folder_that_is_not_cgroup_v2_is_explained)
{
    assert_non_null(strstr(workloads_unavailable("/proc"), "not a cgroup v2 mount"));
}

TEST(a_pod_keeps_its_name_when_its_links_go)
{
    const char *sandbox = "/kubepods/pod" BRIEF_UID "/" DIGITS "1";
    AUTO_FREE char *link = xasprintf("%s/job_batch_main-" DIGITS "2.log", folder);

    assert_int_equal(symlink("/var/log/pods/batch_job_" BRIEF_UID "/main/0.log", link), 0);

    struct workloads *workloads = start(true);
    HELD *first = workloads_resolve(workloads, sandbox);

    assert_true(first->provisional);
    assert_int_equal(unlink(link), 0);
    link_log("next_batch_main-" DIGITS "3.log", "/var/log/pods/batch_next_" NEXT_UID "/main/0.log");
    wait_for_pod(workloads, "/kubepods/pod" NEXT_UID, "next");
    workloads_refresh(workloads, clock_now_ns() + 3 * NS_PER_S);

    HELD *later = workloads_resolve(workloads, sandbox);

    assert_false(later->provisional);
    assert_string_equal(later->namespace, "batch");
    assert_string_equal(later->pod, "job");
    assert_string_equal(later->cgroup, sandbox);
    assert_int_equal(later->tenant, first->tenant);
    workloads_free(workloads);
}

TEST(a_quiet_folder_wakes_no_thread_and_a_change_does)
{
    struct workloads *workloads = start(false);
    struct rusage before, after;

    usleep(700000); /* past the second listing */
    getrusage(RUSAGE_SELF, &before);
    usleep(2100000);
    getrusage(RUSAGE_SELF, &after);
    /* This thread's own sleep, and the other's last if it was slow to get there. */
    assert_in_range(after.ru_nvcsw - before.ru_nvcsw, 0, 3);

    uint64_t start_ns = clock_now_ns();

    link_log("late_shop_main-" DIGITS "4.log", "nowhere");
    wait_for_pod(workloads, "/kubepods/pod" BRIEF_UID "/" DIGITS "4", "late");
    assert_true(clock_now_ns() - start_ns < 15 * NS_PER_S);
    workloads_free(workloads);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_runtime_and_driver_gives_the_names),
        cmocka_unit_test(other_cgroups_fold_to_the_depth),
        cmocka_unit_test(a_new_pod_is_provisional_for_a_while_and_named_later),
        cmocka_unit_test(churn_leaves_the_cache_bounded),
        cmocka_unit_test(every_cgroup_that_the_kernel_side_has_room_for_is_remembered),
        cmocka_unit_test(a_folder_that_is_not_cgroup_v2_is_explained),
        cmocka_unit_test(a_pod_keeps_its_name_when_its_links_go),
        cmocka_unit_test(a_quiet_folder_wakes_no_thread_and_a_change_does),
    };

    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
