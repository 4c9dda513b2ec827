#include <stdlib.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "output/list/list_write.h"
#include "runtimes/detect.h"
#include "target/proc/scan.h"

struct survey {
    const struct runtime_options *options;
    VEC(struct candidate) candidates;
    size_t unreadable;
    struct error first_refusal;
};

static void add_candidate(struct survey *survey, const struct scanned *scanned,
                          const struct runtime *runtime)
{
    struct candidate *candidate = vec_push(&survey->candidates);

    candidate->pid = scanned->pid;
    candidate->runtime = runtime->adapter->name;
    candidate->container = container_of(scanned->dir);
    snprintf(candidate->command, sizeof candidate->command, "%s", scanned->command);
    snprintf(candidate->runtime_version, sizeof candidate->runtime_version, "%s", runtime->version);
}

/* Opening a runtime only reads, and is the one true test of whether attaching would work. */
static void examine(const struct scanned *scanned, void *context)
{
    struct survey *survey = context;
    struct runtime *runtime = NULL;
    struct error error;
    struct process *process = process_open(scanned->pid, &error);

    if (!process) {
        bool is_refused = error.status == STATUS_HOST || error.status == STATUS_FAILED;

        if (is_refused && survey->unreadable++ == 0)
            survey->first_refusal = error;
        return;
    }
    if (runtime_open(process, survey->options, &runtime, &error) < 0) {
        if (!process_has_ended(process))
            notice("left out %s (pid %d): %s", scanned->command, scanned->pid, error.message);
    } else if (runtime) {
        add_candidate(survey, scanned, runtime);
    }
    runtime_close(runtime);
    process_close(process);
}

static void write_survey(const struct options *options, const struct survey *survey,
                         struct output *output)
{
    FILE *out = output_begin(output);
    size_t count = survey->candidates.count;

    if (survey->unreadable)
        notice("left out %zu unreadable process%s: %s", survey->unreadable,
               survey->unreadable == 1 ? "" : "es", survey->first_refusal.message);
    if (options->format == FORMAT_JSON)
        list_write_json(out, survey->candidates.items, count, survey->unreadable);
    else if (count)
        list_write_text(out, survey->candidates.items, count, output->color);
    else
        notice("found no process with %s runtime; 'fiberprof check -p PID' says why not",
               options->runtime.name ? "that" : "a supported");
}

int list_command(const struct options *options)
{
    struct survey survey = {.options = &options->runtime};
    struct error error = {0};
    struct output output = {0};

    if (scan_processes(NULL, examine, &survey, &error) == 0 &&
        output_open(&output, options->output, &error) == 0)
        write_survey(options, &survey, &output);
    free(survey.candidates.items);
    return invocation_end(&output, NULL, &error);
}
