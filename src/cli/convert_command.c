#include <inttypes.h>

#include "cli/commands.h"
#include "cli/file_command.h"
#include "output/convert/timeline_json.h"
#include "output/profile/profile_words.h"
#include "output/profile/profile_write.h"
#include "trace/reader.h"
#include "trace/to_profile.h"
#include "trace/to_timeline.h"

static int close_reader(struct trace_reader *reader, struct error *error)
{
    if (trace_reader_close(reader, error) < 0)
        return -1;
    trace_health_notify(&reader->health);
    if (reader->has_second_trace)
        notice("warning: a second trace.start begins another trace; only the first was converted");
    return 0;
}

static void notify_count(uint64_t count, const char *what)
{
    if (count)
        notice("%s: %" PRIu64, what, count);
}

static int convert_to_timeline(const struct options *options, struct trace_reader *reader)
{
    struct error error = {0};
    struct output output;
    struct trace_event event;
    bool has_event = trace_reader_next(reader, &event);
    struct timeline_json json = {.out = has_event ? file_command_open(options, &output, &error)
                                                  : NULL};

    if (!json.out) {
        trace_reader_close(reader, &error);
        return invocation_end(NULL, NULL, &error);
    }

    struct to_timeline *timeline = to_timeline_new(timeline_json_write, &json);
    do
        to_timeline_add(timeline, &event);
    while (!ferror(json.out) && trace_reader_next(reader, &event));

    struct timeline_counts counts = to_timeline_finish(timeline);
    timeline_json_finish(&json);
    if (!output_flush(&output)) {
        int status = invocation_end(&output, NULL, &error);

        trace_reader_close(reader, &error);
        return status;
    }
    if (close_reader(reader, &error) == 0 && counts.spans == 0)
        notice("warning: the timeline is empty; record the sections sched, os or gc");
    notify_count(counts.shortened, "spans shortened, because they overlapped others");
    notify_count(counts.dropped, "spans left out, because they overlapped others");
    notify_count(counts.trackless, "events left out, because there are too many threads");
    notify_count(counts.dropped_arrows, "arrows left out, because too many fibers were waiting");
    return invocation_end(&output, NULL, &error);
}

static void write_profile(const struct options *options, const struct profile *profile,
                          bool is_crystals, struct output *output, struct error *error)
{
    if (!profile) {
        error_set(error, STATUS_FAILED, "%s, or use --format timeline",
                  is_crystals ? "this is Crystal's own trace, which has no CPU samples; read it "
                                "with `fiberprof stats`"
                              : "the trace has no CPU samples; record it with -e cpu");
        return;
    }

    struct profile_notes notes = profile_notes(profile);
    for (size_t i = 0; i < notes.count; i++)
        notice("%s", notes.lines[i].text);
    if (profile->total_count == 0)
        notice("warning: the profile is empty; the target was idle while sampling ran");

    FILE *out = file_command_open(options, output, error);
    if (out)
        profile_write(out, profile, &(struct profile_output){.format = options->format});
}

static int convert_to_profile(const struct options *options, struct trace_reader *reader)
{
    struct to_profile *gatherer = to_profile_new();
    struct error error = {0};
    struct trace_event event;

    while (trace_reader_next(reader, &event))
        to_profile_add(gatherer, &event);

    struct profile *profile = to_profile_finish(gatherer);
    struct output output = {0};

    if (close_reader(reader, &error) == 0)
        write_profile(options, profile, reader->crystal_lines > 0, &output, &error);
    profile_free(profile);
    return invocation_end(&output, NULL, &error);
}

int convert_command(const struct options *options)
{
    struct error error = {0};
    struct trace_reader reader;

    if (file_command_check(options, &error) < 0 ||
        trace_reader_open(&reader, options->input, &error) < 0)
        return invocation_end(NULL, NULL, &error);
    return options->format == FORMAT_TIMELINE ? convert_to_timeline(options, &reader)
                                              : convert_to_profile(options, &reader);
}
