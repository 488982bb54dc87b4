#include "metrics/format.h"
#include "metrics/gzip.h"
#include "tests/unit/gunzip.h"
#include "tests/unit/random.h"
#include "tests/unit/scrape_reader.h"

#include <math.h>
#include <string.h>

#define PROTOBUF "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily"
#define OPENMETRICS "application/openmetrics-text"

static const struct family waits = {
    "demo_wait_seconds", FAMILY_HISTOGRAM, "Waits.", {"lock"}, {-22, 4, 2}};
static const struct family holds = {"demo_hold_seconds", FAMILY_HISTOGRAM, "Holds.",
                                    .powers = {-16, 4, 4}};
static const struct family total = {"demo_seconds_total", FAMILY_COUNTER,
                                    "A \"quote\", a \\ and a\nnew line.",
                                    .labels = {"name", "pod"}};
static const struct family level = {"demo_level", FAMILY_GAUGE, .help = "A level."};

static void free_exposition(struct exposition **exposition)
{
    exposition_free(*exposition);
}

static struct exposition *example(void)
{
    struct exposition *exposition = exposition_new();
    struct histogram busy = {0}, slow = {0};
    char name[] = "a\"b\\c\nd é";

    histogram_observe(&busy, 100, 2);       /* the zero bucket */
    histogram_observe(&busy, 150000000, 3); /* 50 ms: index -17 */
    histogram_observe(&busy, 62500000, 1);  /* 2^-4 s exactly: index -16 */
    histogram_observe(&busy, 1000000001, 1);
    histogram_observe(&slow, 20000000000, 1);
    exposition_add(exposition, &total, &(struct series){{name, NULL}, .value = 0.1 + 0.2});
    exposition_add(exposition, &waits,
                   &(struct series){{"idle"}, .histogram = &(struct histogram){0}});
    exposition_add(exposition, &level, &(struct series){.born = 5, .value = -1.5e-9});
    exposition_add(exposition, &waits,
                   &(struct series){{"busy"}, 5, 0, &busy, {42, 62500000, 1700000000.25}});
    exposition_add(exposition, &total, &(struct series){{"new", "web"}, 5, .value = 0x1p53 - 1});
    exposition_add(exposition, &holds,
                   &(struct series){{0}, 4, 0, &slow, {7, 20000000000, 1700000001}});
    memset(name, 'x', strlen(name)); /* the exposition has its own copy */
    return exposition;
}

static struct buffer encode_example(enum format format, uint64_t seen)
{
    CLEANUP(free_exposition) struct exposition *exposition = example();
    struct buffer out = {0};

    format_encode(format, exposition, seen, &out);
    return out;
}

static void expect_golden(enum format format, uint64_t seen, const char *path)
{
    AUTO_BUFFER struct buffer actual = encode_example(format, seen);
    AUTO_BUFFER struct buffer golden = {0};

    assert_int_equal(buffer_read_file(&golden, path, 1 << 20), 0);
    assert_string_equal(actual.data, golden.data);
}

TEST(text_formats_match_their_golden_files)
{
    expect_golden(FORMAT_TEXT, SEEN_ALL, "golden/scrape.txt");
    expect_golden(FORMAT_OPENMETRICS, 5, "golden/scrape.om");
    expect_golden(FORMAT_OPENMETRICS, 4, "golden/scrape-first.om");
}

TEST(the_newest_series_is_known)
{
    CLEANUP(free_exposition) struct exposition *exposition = example();

    assert_int_equal(exposition_newest(exposition), 5);
}

static void expect_empty_and_native(const Scrape__Histogram *histogram)
{
    assert_true(histogram->count == 0 && histogram->sum == 0 && histogram->zero_count == 0);
    assert_true(histogram->schema == 2 && histogram->zero_threshold == 0x1p-24);
    assert_int_equal(histogram->n_spans, 1);
    assert_int_equal(histogram->spans[0]->length, 0);
    assert_int_equal(histogram->n_deltas + histogram->n_exemplars, 0);
    assert_int_equal(histogram->n_classic, 14);
}

TEST(protobuf_has_native_and_classic_buckets_and_exemplars)
{
    AUTO_BUFFER struct buffer out = encode_example(FORMAT_PROTOBUF, SEEN_ALL);
    size_t offset = 0;
    CLEANUP(free_family) Scrape__Family *counters = read_family(&out, &offset);
    CLEANUP(free_family) Scrape__Family *histograms = read_family(&out, &offset);
    CLEANUP(free_family) Scrape__Family *gauges = read_family(&out, &offset);
    CLEANUP(free_family) Scrape__Family *overflow = read_family(&out, &offset);
    const Scrape__Histogram *busy = histograms->metrics[1]->histogram;

    assert_int_equal(offset, out.length);
    assert_string_equal(counters->name, "demo_seconds_total");
    assert_string_equal(counters->metrics[0]->labels[0]->value, "a\"b\\c\nd é");
    assert_string_equal(counters->metrics[0]->labels[1]->value, "");
    assert_true(counters->has_kind && counters->kind == SCRAPE__FAMILY__KIND__COUNTER);
    assert_true(gauges->kind == SCRAPE__FAMILY__KIND__GAUGE);
    assert_true(gauges->metrics[0]->gauge->value == -1.5e-9);

    expect_empty_and_native(histograms->metrics[0]->histogram);
    assert_true(busy->count == 7 && busy->zero_count == 2 && busy->n_spans == 2);
    assert_true(busy->spans[0]->offset == -17 && busy->spans[0]->length == 2);
    assert_true(busy->spans[1]->offset == 16 && busy->spans[1]->length == 1);
    assert_memory_equal(busy->deltas, ((int64_t[]){3, -2, 0}), 3 * sizeof(int64_t));
    assert_true(busy->classic[9]->upper_bound == 0.0625 && busy->classic[9]->cumulative_count == 6);
    assert_string_equal(busy->classic[9]->exemplar->labels[0]->value, "000000000000002a");
    assert_true(busy->exemplars[0]->value == 0.0625);
    assert_int_equal(busy->exemplars[0]->time->seconds, 1700000000);
    assert_int_equal(busy->exemplars[0]->time->nanos, 250000000);
    assert_true(isinf(overflow->metrics[0]->histogram->classic[6]->upper_bound));
}

TEST(protobuf_sends_an_unseen_series_as_zero)
{
    AUTO_BUFFER struct buffer out = encode_example(FORMAT_PROTOBUF, 4);
    size_t offset = 0;
    CLEANUP(free_family) Scrape__Family *counters = read_family(&out, &offset);
    CLEANUP(free_family) Scrape__Family *histograms = read_family(&out, &offset);

    assert_true(counters->metrics[0]->counter->value == 0.1 + 0.2);
    assert_true(counters->metrics[1]->counter->value == 0);
    expect_empty_and_native(histograms->metrics[1]->histogram);
}

TEST(accept_is_negotiated)
{
    static const struct {
        const char *accept;
        enum format format;
    } cases[] = {
        {NULL, FORMAT_TEXT},
        {"", FORMAT_TEXT},
        {"*/*", FORMAT_TEXT},
        {"application/json", FORMAT_TEXT},
        {"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", FORMAT_TEXT},
        /* Prometheus 2.42 */
        {OPENMETRICS ";version=1.0.0," OPENMETRICS ";version=0.0.1;q=0.75,"
                     "text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
         FORMAT_OPENMETRICS},
        {PROTOBUF ";encoding=delimited," OPENMETRICS ";version=1.0.0;q=0.8", FORMAT_PROTOBUF},
        /* Prometheus 3 */
        {OPENMETRICS ";version=1.0.0;escaping=allow-utf-8;q=0.6,"
                     "text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,*/*;q=0.2",
         FORMAT_OPENMETRICS},
        /* VictoriaMetrics */
        {"text/plain;version=0.0.4;q=1,*/*;q=0.1", FORMAT_TEXT},
        {"text/plain;q=0.3, Application/OpenMetrics-Text ; Q = 0.4", FORMAT_OPENMETRICS},
        {OPENMETRICS ";q=0.2,*/*;q=0.3", FORMAT_TEXT},
        {OPENMETRICS ",text/plain", FORMAT_OPENMETRICS},
        {OPENMETRICS ";version=\"1.0.0\";note=\"a,b;q=0\"", FORMAT_OPENMETRICS},
        {OPENMETRICS ";version=2.0.0", FORMAT_TEXT},
        {OPENMETRICS ";q=0", FORMAT_TEXT},
        {OPENMETRICS ";q=nan", FORMAT_TEXT},
        {OPENMETRICS ";q=", FORMAT_TEXT},
        {PROTOBUF ";encoding=text," OPENMETRICS ";q=0.1", FORMAT_OPENMETRICS},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (format_negotiate(cases[i].accept) != cases[i].format)
            fail_msg("Accept: %s", cases[i].accept ?: "none");
}

TEST(gzip_is_negotiated)
{
    assert_true(format_accepts_gzip("gzip"));
    assert_true(format_accepts_gzip("br, GZIP;q=0.5"));
    assert_true(format_accepts_gzip("*"));
    assert_false(format_accepts_gzip(NULL));
    assert_false(format_accepts_gzip("identity, gzipped"));
    assert_false(format_accepts_gzip("*, gzip;q=0"));
}

TEST(gzip_round_trips)
{
    for (unsigned size = 0; size < 300000; size = size * 7 + 1) {
        AUTO_BUFFER struct buffer plain = {0};
        AUTO_BUFFER struct buffer packed = {0};

        while (plain.length < size)
            buffer_putc(&plain, (char)random_bits());
        buffer_append(&packed, plain.data, size);
        gzip_buffer(&packed);

        AUTO_BUFFER struct buffer back = gunzip(&packed, size + 1);

        assert_int_equal(back.length, size);
        assert_memory_equal(back.data, buffer_text(&plain), size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_formats_match_their_golden_files),
        cmocka_unit_test(the_newest_series_is_known),
        cmocka_unit_test(protobuf_has_native_and_classic_buckets_and_exemplars),
        cmocka_unit_test(protobuf_sends_an_unseen_series_as_zero),
        cmocka_unit_test(accept_is_negotiated),
        cmocka_unit_test(gzip_is_negotiated),
        cmocka_unit_test(gzip_round_trips),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
