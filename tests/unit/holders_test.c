/* Which sampled holder a wait gets when no recorded release names one. */
#include "exporter/sources/locks/holders.h"
#include "tests/unit/scene.h"
#include "tests/unit/unit.h"

#define MS NS_PER_MS

struct rig {
    struct scene scene;
    struct holders holders;
    struct party waiter, first, second;
    struct wait *wait; /* the last 10 ms of the batch, for a mutex, with no owner */
    struct share *share;
};

static struct rig rig_new(void)
{
    struct rig rig = {.scene = scene_new()};

    rig.waiter = scene_party(&rig.scene, 10, "waiter", "/", "wait_here");
    rig.first = scene_party(&rig.scene, 20, "first", "/", "hold_here");
    rig.second = scene_party(&rig.scene, 30, "second", "/", "hold_there");

    struct party nobody = scene_party(&rig.scene, 0, "", "/", NULL);

    party_retain(&nobody);
    rig.wait =
        scene_wait(&rig.scene, scene_lock("lock", LOCK_MUTEX), rig.waiter, nobody, 10 * MS, 1);
    rig.share = (struct share *)rig.wait->shares;
    return rig;
}

static void rig_free(struct rig *rig)
{
    party_release(&rig->share->owner);
    holders_free(&rig->holders);
    scene_free(&rig->scene);
}

#define RIG CLEANUP(rig_free) struct rig rig = rig_new()

static uint64_t ago(const struct rig *rig, uint64_t ms)
{
    return rig->wait->end_ns - ms * MS;
}

static void tick(struct rig *rig, uint64_t ms_ago, const struct party *holder)
{
    holders_add_tick(&rig->holders, rig->wait->address, ago(rig, ms_ago), holder, 1);
}

static const struct stack *owner(struct rig *rig)
{
    holders_assign(&rig->holders, NULL, 2, &rig->scene.batch);
    return rig->share->owner.stack;
}

TEST(a_tick_during_the_wait_saw_its_owner)
{
    RIG;

    tick(&rig, 50, &rig.second);
    tick(&rig, 5, &rig.first);
    assert_ptr_equal(owner(&rig), rig.first.stack);
    assert_false(rig.share->typical);
}

TEST(a_tick_at_another_time_is_only_typical)
{
    RIG;

    tick(&rig, 50, &rig.second);
    assert_ptr_equal(owner(&rig), rig.second.stack);
    assert_true(rig.share->typical);
}

TEST(a_waiter_is_never_its_own_owner)
{
    RIG;

    tick(&rig, 50, &rig.waiter);
    assert_null(owner(&rig));
}

TEST(a_recorded_hold_takes_only_a_tick_inside_it)
{
    RIG;

    rig.share->hold_ns = ago(&rig, 4);
    rig.share->end_ns = ago(&rig, 0);
    tick(&rig, 8, &rig.second);
    assert_null(owner(&rig));
    tick(&rig, 2, &rig.first);
    assert_ptr_equal(owner(&rig), rig.first.stack);
    assert_false(rig.share->typical);
}

TEST(a_hold_whose_task_is_known_takes_no_other_tasks_tick)
{
    RIG;

    rig.share->hold_ns = ago(&rig, 4);
    rig.share->end_ns = ago(&rig, 0);
    rig.share->owner.tid = rig.first.tid;
    tick(&rig, 2, &rig.second);
    assert_null(owner(&rig));
}

TEST(a_release_stands_only_for_the_holds_that_were_skipped)
{
    RIG;
    struct period hold = {ago(&rig, 25), ago(&rig, 15)};

    holders_add_release(&rig.holders, rig.wait->address, hold, &rig.second, 1);
    assert_null(owner(&rig));
    holders_add_release(&rig.holders, rig.wait->address, hold, &rig.first, 3);
    assert_ptr_equal(owner(&rig), rig.first.stack);
    assert_true(rig.share->typical);
}

TEST(a_brief_release_stands_for_a_brief_hold_however_late_its_waiter_runs)
{
    RIG;
    struct period hold = {ago(&rig, 15) - NS_PER_US, ago(&rig, 15)};

    holders_add_release(&rig.holders, rig.wait->address, hold, &rig.first, 2);
    rig.share->hold_ns = ago(&rig, 10);
    rig.share->end_ns = ago(&rig, 0);
    rig.share->released_ns = ago(&rig, 1);
    assert_null(owner(&rig));
    rig.share->released_ns = rig.share->hold_ns + NS_PER_US;
    assert_ptr_equal(owner(&rig), rig.first.stack);
}

TEST(scarcer_releases_stand_for_holds_further_off)
{
    RIG;
    struct period hold = {ago(&rig, 210), ago(&rig, 200)};

    holders_add_release(&rig.holders, rig.wait->address, hold, &rig.first, 4);
    assert_null(owner(&rig));
    rig.holders.release_period_ns = 30 * MS;
    assert_ptr_equal(owner(&rig), rig.first.stack);
}

TEST(a_spinner_gets_a_release_while_ticks_are_too_few_to_stand_for_its_owner)
{
    RIG;
    struct period hold = {ago(&rig, 25), ago(&rig, 15)};

    rig.wait->slept = false;
    rig.share->owner.tid = rig.first.tid;
    tick(&rig, 50, &rig.second);
    holders_add_release(&rig.holders, rig.wait->address, hold, &rig.first, 3);
    assert_ptr_equal(owner(&rig), rig.first.stack);
}

TEST(a_spinner_gets_a_tick_in_its_wait_before_a_release)
{
    RIG;
    struct period hold = {ago(&rig, 25), ago(&rig, 15)};

    rig.wait->slept = false;
    tick(&rig, 5, &rig.second);
    holders_add_release(&rig.holders, rig.wait->address, hold, &rig.first, 3);
    assert_ptr_equal(owner(&rig), rig.second.stack);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tick_during_the_wait_saw_its_owner),
        cmocka_unit_test(a_tick_at_another_time_is_only_typical),
        cmocka_unit_test(a_waiter_is_never_its_own_owner),
        cmocka_unit_test(a_recorded_hold_takes_only_a_tick_inside_it),
        cmocka_unit_test(a_hold_whose_task_is_known_takes_no_other_tasks_tick),
        cmocka_unit_test(a_release_stands_only_for_the_holds_that_were_skipped),
        cmocka_unit_test(a_brief_release_stands_for_a_brief_hold_however_late_its_waiter_runs),
        cmocka_unit_test(scarcer_releases_stand_for_holds_further_off),
        cmocka_unit_test(a_spinner_gets_a_release_while_ticks_are_too_few_to_stand_for_its_owner),
        cmocka_unit_test(a_spinner_gets_a_tick_in_its_wait_before_a_release),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
