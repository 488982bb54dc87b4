#include "base/clock.h"
#include "exporter/aggregation/families.h"
#include "exporter/aggregation/table.h"
#include "exporter/aggregation/window.h"
#include "tests/unit/unit.h"

#include <string.h>

#define CAP 20
#define IDLE_S 600
#define NAMES 4096

struct counted {
    struct member member;
    uint64_t total_ns;
};

static uint64_t last_read;

static struct table make_table(void)
{
    struct table table;

    last_read = 0;
    table_init(&table, &(struct table_limits){CAP, 10 * NS_PER_MS, IDLE_S * NS_PER_S}, 1,
               sizeof(struct counted));
    table_advance(&table, 1, 0, NS_PER_S);
    return table;
}

static struct counted *offer(struct table *table, unsigned name, uint64_t wait_ns)
{
    AUTO_FREE char *label = xasprintf("%u", name);

    return table_offer(table, LABELS(label), wait_ns);
}

static void next_second(struct table *table)
{
    table_advance(table, table->harvest + 1, last_read, table->now_ns + NS_PER_S);
}

TEST(small_waits_add_up_to_a_place)
{
    CLEANUP(table_free) struct table table = make_table();

    assert_null(offer(&table, 1, 6 * NS_PER_US));
    assert_non_null(offer(&table, 1, 6 * NS_PER_US));
}

TEST(noise_does_not_fill_the_table)
{
    CLEANUP(table_free) struct table table = make_table();

    for (unsigned name = 0; name < 1000; name++)
        offer(&table, name, 100 * NS_PER_US);
    assert_in_range(table.members.count, 1, CAP / 2);
}

TEST(a_full_and_busy_table_admits_a_newcomer_that_matters_and_no_equal)
{
    CLEANUP(table_free) struct table table = make_table();

    for (unsigned name = 0; name < CAP; name++)
        assert_non_null(offer(&table, name, (20 + name) * NS_PER_MS));
    assert_null(offer(&table, 100, 30 * NS_PER_MS));
    assert_non_null(offer(&table, 101, NS_PER_S));
    assert_null(table_find(&table, LABELS("0")));
    assert_int_equal(table.members.count, CAP);
}

TEST(an_idle_member_goes_and_a_pinned_one_stays)
{
    CLEANUP(table_free) struct table table = make_table();

    offer(&table, 1, NS_PER_S);
    table_pin(&table, LABELS("other"));
    for (unsigned second = 0; second < IDLE_S; second++)
        next_second(&table);
    assert_non_null(table_find(&table, LABELS("1")));
    next_second(&table);
    assert_null(table_find(&table, LABELS("1")));
    assert_non_null(table_find(&table, LABELS("other")));
}

TEST(a_member_goes_on_if_no_one_saw_it_missing_and_otherwise_starts_at_zero)
{
    CLEANUP(table_free) struct table table = make_table();

    for (unsigned name = 0; name < CAP; name++)
        offer(&table, name, (20 + name) * NS_PER_MS)->total_ns = 7;
    offer(&table, 100, NS_PER_S);
    offer(&table, 101, NS_PER_S);
    assert_null(table_find(&table, LABELS("0")));
    assert_null(table_find(&table, LABELS("1")));

    for (unsigned second = 0; second < 120; second++)
        next_second(&table);
    struct counted *back = offer(&table, 0, NS_PER_S);
    assert_int_equal(back->total_ns, 7);
    assert_int_equal(back->member.series.born, 1);
    assert_string_equal(back->member.series.labels[0], "0");

    last_read = table.harvest;
    next_second(&table);
    back = offer(&table, 1, NS_PER_S);
    assert_int_equal(back->total_ns, 0);
    assert_int_equal(back->member.series.born, table.harvest);
}

TEST(steady_load_over_the_cap_does_not_flap)
{
    CLEANUP(table_free) struct table table = make_table();

    for (unsigned second = 0; second < 900; second++, next_second(&table))
        for (unsigned name = 0; name < 3 * CAP; name++)
            offer(&table, name, (10 + name % 7) * NS_PER_MS);
    map_for_each(struct member, member, &table.members)
        assert_in_range(member->series.born, 1, 300);
}

static void scrape(const struct table *table, uint64_t last_ns[NAMES])
{
    uint64_t now_ns[NAMES] = {0};

    last_read = table->harvest;

    map_for_each(struct counted, counted, &table->members) {
        unsigned long name = strtoul(counted->member.series.labels[0], NULL, 10);

        now_ns[name] = counted->total_ns;
        assert_true(now_ns[name] >= last_ns[name]);
    }
    memcpy(last_ns, now_ns, sizeof(now_ns));
}

/* Whatever is offered: the cap holds, memory is bounded, no total falls from one scrape to the
 * next, and a stall gets in. */
TEST(properties_hold_under_random_offers)
{
    for (unsigned short seed = 0; seed < 20; seed++) {
        CLEANUP(table_free) struct table table = make_table();
        unsigned short random[3] = {seed};
        uint64_t scraped_ns[NAMES] = {0};

        for (unsigned step = 0; step < 5000; step++) {
            uint64_t wait_ns = 1ULL << nrand48(random) % 27;
            struct counted *counted =
                offer(&table, nrand48(random) % (2 << nrand48(random) % 12), wait_ns);

            if (counted) {
                counted->total_ns += wait_ns;
                assert_true(counted->member.series.born <= table.harvest);
                assert_ptr_equal(table_find(&table, counted->member.series.labels), counted);
            }
            if (step % 300 == 0)
                scrape(&table, scraped_ns); /* what is read is the end of a harvest */
            if (step % 300 == 0 || nrand48(random) % 20 == 0)
                next_second(&table);
            assert_in_range(table.retired.count, 0, 10 * CAP);
            assert_in_range(table.members.count, 0, CAP);
            assert_in_range(table.candidates.count, 0, 10 * CAP);
        }
        assert_non_null(offer(&table, UINT32_MAX, 10 * NS_PER_S));
    }
}

TEST(a_maximum_lasts_for_its_window_and_then_gives_way_to_the_next)
{
    CLEANUP(window_free) struct window window = {0};

    window_add(&window, 10, 5);
    window_add(&window, 20, 9);
    window_add(&window, 30, 7);
    assert_int_equal(window_max(&window, 120, 100), 9);
    assert_int_equal(window_max(&window, 121, 100), 7);
    assert_int_equal(window_max(&window, 131, 100), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_waits_add_up_to_a_place),
        cmocka_unit_test(noise_does_not_fill_the_table),
        cmocka_unit_test(a_full_and_busy_table_admits_a_newcomer_that_matters_and_no_equal),
        cmocka_unit_test(an_idle_member_goes_and_a_pinned_one_stays),
        cmocka_unit_test(a_member_goes_on_if_no_one_saw_it_missing_and_otherwise_starts_at_zero),
        cmocka_unit_test(steady_load_over_the_cap_does_not_flap),
        cmocka_unit_test(properties_hold_under_random_offers),
        cmocka_unit_test(a_maximum_lasts_for_its_window_and_then_gives_way_to_the_next),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
