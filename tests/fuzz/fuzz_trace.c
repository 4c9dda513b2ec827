/* The input is a trace file, which goes through what `stats` and `convert` do. */
#include <sys/mman.h>

#include "fuzzer.h"
#include "output/convert/timeline_json.h"
#include "output/profile/profile_words.h"
#include "output/profile/profile_write.h"
#include "output/stats/stats_write.h"
#include "trace/count.h"
#include "trace/reader.h"
#include "trace/to_profile.h"
#include "trace/to_timeline.h"

static int trace_fd;
static char path[32];
static FILE *sink;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    trace_fd = memfd_create("trace", MFD_CLOEXEC);
    sink = fopen("/dev/null", "we");
    require(trace_fd >= 0 && sink);
    snprintf(path, sizeof path, "/proc/self/fd/%d", trace_fd);
    return 0;
}

static void count(enum stats_by by)
{
    struct error error = {0};
    struct trace_health health;
    struct stats stats;

    if (trace_count(path, by, &stats, &health, &error) < 0) {
        require(error.message[0]);
        return;
    }
    stats_write_text(sink, &stats, 0);
    stats_write_json(sink, &stats, 0);
    stats_release(&stats);
}

static void convert(void)
{
    static const enum format formats[] = {FORMAT_TEXT, FORMAT_FOLDED, FORMAT_HTML, FORMAT_PPROF};
    struct error error = {0};
    struct trace_reader reader;
    struct trace_event event;
    struct timeline_json json = {.out = sink};

    if (trace_reader_open(&reader, path, &error) < 0) {
        require(error.message[0]);
        return;
    }

    struct to_timeline *timeline = to_timeline_new(timeline_json_write, &json);
    struct to_profile *gatherer = to_profile_new();
    while (trace_reader_next(&reader, &event)) {
        to_timeline_add(timeline, &event);
        to_profile_add(gatherer, &event);
    }
    to_timeline_finish(timeline);
    timeline_json_finish(&json);

    struct profile *profile = to_profile_finish(gatherer);
    if (trace_reader_close(&reader, &error) == 0 && profile) {
        profile_notes(profile);
        for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
            profile_write(sink, profile, &(struct profile_output){.format = formats[i]});
    }
    profile_free(profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    replace_contents(trace_fd, data, size);
    count((enum stats_by)(size % (STATS_BY_THREAD + 1)));
    convert();
    return 0;
}
