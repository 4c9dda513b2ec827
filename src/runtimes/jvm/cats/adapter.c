/* cats-effect with no agent: its workers, read from the JVM's memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtimes/jvm/cats/advice.h"
#include "runtimes/jvm/cats/pools.h"
#include "runtimes/jvm/hotspot/frames.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/redefinition.h"
#include "runtimes/jvm/loom/layout.h"
#include "target/proc/procfs.h"

#define COMMAND_LINE_BYTES (1 << 18)
#define JAR_PREFIX "cats-effect_"
#define LOOK_EVERY_NS (50 * NS_PER_MS)
/* Looking reads every thread, or every class, so it gets no more than this share of a CPU. */
#define LOOK_SHARE 200
/* No other read can make up for the first or the last, so those wait for a collection to end. */
#define PATIENCE_NS (2 * NS_PER_S)

#define NEWEST_KNOWN "3.7"
#define FIRST_UNTRIED "3.8"

struct cats_runtime {
    struct runtime runtime;
    struct hotspot *vm;
    struct hotspot_frames *frames;
    struct cats_layout layout;
    struct cats_counts counts; /* at the last read */
    uint64_t constants_class;
    int64_t look_at_ns;
    bool is_mismatched, has_baseline;
};

static struct cats_runtime *cats_of(struct runtime *runtime)
{
    return (struct cats_runtime *)runtime;
}

static void cats_close(struct runtime *runtime)
{
    struct cats_runtime *cats = cats_of(runtime);

    free(cats->counts.places.items);
    hotspot_frames_close(cats->frames);
    hotspot_close(cats->vm);
    free(cats);
}

/* From a class path with a name like cats-effect_2.13-3.6.3.jar. */
static bool find_jar(const struct process *process, char version[32])
{
    char *line = xcalloc(COMMAND_LINE_BYTES, 1);
    int dir = procfs_open_live(process->pid);
    ssize_t size = dir < 0 ? 0 : procfs_read(dir, "cmdline", line, COMMAND_LINE_BYTES);
    const char *end = line + MAX(size, 0);
    bool is_found = false;

    /* A repository's folders have such names too, and come first. */
    for (const char *at = line; (at = memmem(at, end - at, JAR_PREFIX, strlen(JAR_PREFIX))); at++) {
        if (sscanf(at, JAR_PREFIX "%*[0-9.]-%31[0-9A-Za-z.-]", version) != 1)
            continue;
        is_found = true;

        char *suffix = strstr(version, ".jar");
        if (suffix) {
            *suffix = '\0';
            break;
        }
    }
    if (dir >= 0)
        close(dir);
    free(line);
    return is_found;
}

/* A JVM starts its pool long after it has booted, so a command is judged by its class path. */
static bool is_expected(const struct process *process, const struct runtime_options *options)
{
    char version[32];

    return hotspot_module(process) &&
           (options->name || (options->is_command && find_jar(process, version)));
}

static int refuse(const struct runtime *runtime, const char *lacking, struct error *error)
{
    return fail(error, STATUS_NO_RUNTIME,
                "cannot verify the layout of cats-effect%s%s in %s (pid %d): %s was not found; use "
                "a release from 3.5 to " NEWEST_KNOWN ", or upgrade fiberprof",
                runtime->version[0] ? " " : "", runtime->version, runtime->process->command,
                runtime->process->pid, lacking);
}

static bool lacks_fibers(struct cats_runtime *cats)
{
    const struct cats_config *config = &cats->runtime.config.cats;

    return !config->worker_tick && !config->ring_index &&
           cats_is_tracing(cats->vm, &cats->constants_class, config->worker_class);
}

static bool cats_refresh(struct runtime *runtime)
{
    struct cats_runtime *cats = cats_of(runtime);
    struct cats_config *config = &runtime->config.cats;
    int64_t start_ns = now_ns(), cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool has_changed = false;

    if (start_ns < cats->look_at_ns || cats->is_mismatched)
        return false;

    uint64_t worker = config->worker_class ? 0 : cats_find_worker_class(cats->vm);
    if (worker) {
        const char *lacking = cats_layout_find(cats->vm, worker, &cats->layout, config);
        struct error error;

        cats->is_mismatched = lacking && !process_has_ended(runtime->process);
        if (cats->is_mismatched && refuse(runtime, lacking, &error) < 0)
            notice("%s", error.message);
        has_changed = !lacking;
    }
    if (config->worker_class && lacks_fibers(cats))
        has_changed |= cats_layout_find_fibers(cats->vm, config);
    cats->look_at_ns =
        start_ns + LOOK_EVERY_NS + LOOK_SHARE * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    return has_changed;
}

static bool read_counts(struct cats_runtime *cats, int64_t patience_ns, struct cats_counts *counts)
{
    int64_t until_ns = now_ns() + patience_ns, epoch;

    do {
        epoch = hotspot_heap_epoch(cats->vm);
        if (cats_counts_read(cats->vm, &cats->layout, &cats->runtime.config.cats, counts))
            return true;
    } while (now_ns() < until_ns &&
             (epoch == HOTSPOT_IN_PAUSE || epoch != hotspot_heap_epoch(cats->vm)));
    return false;
}

static void cats_read_pool(struct runtime *runtime, bool is_last, struct scheduler_counters *news)
{
    struct cats_runtime *cats = cats_of(runtime);
    const struct cats_config *config = &runtime->config.cats;
    struct cats_counts now;

    if (!config->worker_class) {
        /* Nothing has been counted, or nothing that the first read will not include. */
        news->has_steals = news->has_worker_counts = !cats->is_mismatched;
        return;
    }
    if (!read_counts(cats, is_last ? PATIENCE_NS : 0, &now)) {
        news->is_missed = true;
        return;
    }
    cats_counts_compare(&cats->counts, &now, news);
    /*
     * While the first pool is being built, tracing may not be set up, but nothing is stolen.
     * A steal that was counted proves that it is on, without a read that could fail.
     */
    if (now.pools && !now.steals)
        news->has_steals &= cats_is_tracing(cats->vm, &cats->constants_class, config->worker_class);
    news->has_worker_counts &= cats->layout.pool_metrics >= 0;
    if (!cats->has_baseline)
        news->has_steals = news->has_worker_counts = false;
    cats->has_baseline = true;
    free(cats->counts.places.items);
    cats->counts = now;
}

static int prepare(struct cats_runtime *cats, uint64_t worker, struct error *error)
{
    struct runtime *runtime = &cats->runtime;
    struct cats_config *config = &runtime->config.cats;
    struct error lacking;

    if (jvm_layout_find_threads(cats->vm, &config->jvm, &lacking) < 0)
        return hotspot_refuse(cats->vm, runtime->process, lacking.message, error);
    if (!find_jar(runtime->process, runtime->version))
        runtime->version[0] = '\0';

    const char *missing = worker ? cats_layout_find(cats->vm, worker, &cats->layout, config) : NULL;
    if (missing)
        return refuse(runtime, missing, error);
    cats_refresh(runtime);
    cats->has_baseline = !worker || read_counts(cats, PATIENCE_NS, &cats->counts);
    cats->frames = hotspot_frames_open(cats->vm, runtime);
    if (worker && strverscmp(runtime->version, FIRST_UNTRIED) >= 0)
        runtime_note_untried(runtime, NEWEST_KNOWN);
    if (hotspot_is_untried(cats->vm))
        runtime->remark = "its JDK is newer than this fiberprof knows (" HOTSPOT_NEWEST_KNOWN
                          "), but its layout passed every check";
    if (!worker)
        runtime->remark = "no pool of cats-effect has started yet, so there is nothing to report "
                          "until one does";
    error_set(&runtime->why_no_sites, STATUS_NO_RUNTIME,
              "cats-effect shows only its workers; --agent adds each fiber, with its name, "
              "slices, queue delay and steals%s",
              worker && hotspot_redefinition_is_total(cats->vm, runtime->process)
                  ? ", but this JVM would discard all of its compiled code for it"
                  : "");
    return 0;
}

static int cats_open(struct process *process, const struct module *module,
                     const struct runtime_options *options, struct runtime **out,
                     struct error *error)
{
    bool must_wait = is_expected(process, options);
    struct hotspot *vm = NULL;

    (void)module;
    *out = NULL;
    if ((must_wait || !options->is_command) && hotspot_open(process, &vm, error) < 0)
        return -1;

    uint64_t worker = vm ? cats_find_worker_class(vm) : 0;
    if (!vm || !(worker || must_wait)) {
        hotspot_close(vm);
        return 0;
    }

    struct cats_runtime *cats = xcalloc(1, sizeof *cats);

    cats->runtime.adapter = &cats_adapter;
    cats->runtime.process = process;
    cats->runtime.abilities = SHOWS_CURRENT_FIBER | SHOWS_WORKERS_ONLY;
    cats->vm = vm;
    if (prepare(cats, worker, error) < 0) {
        cats_close(&cats->runtime);
        return -1;
    }
    if (options->wants_agent)
        error_set(&cats->runtime.why_no_sites, STATUS_NO_RUNTIME,
                  "without the agent, cats-effect shows only its workers");
    *out = &cats->runtime;
    return 0;
}

static char *cats_name_address(struct runtime *runtime, uint64_t address)
{
    (void)runtime, (void)address;
    return xstrdup("(all fibers)");
}

static size_t cats_locate(struct runtime *runtime, uint64_t address, struct code_location *frames,
                          size_t capacity)
{
    return hotspot_frames_locate(cats_of(runtime)->frames, address, frames, capacity);
}

static struct unwind_result cats_unwind(struct runtime *runtime, const struct captured_stack *stack,
                                        uint64_t *addresses, size_t capacity)
{
    return hotspot_frames_unwind(cats_of(runtime)->frames, stack, addresses, capacity);
}

static int cats_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    (void)listing;
    return fail(error, STATUS_NO_RUNTIME, "cannot list the fibers of %s: %s",
                runtime->process->command, runtime->why_no_sites.message);
}

const struct adapter cats_adapter = {
    .name = "cats-effect",
    .id = RUNTIME_cats,
    .agent_support = AGENT_HOOKS_AND_LISTS,
    .advice = &cats_advice,
    .open = cats_open,
    .is_starting = is_expected,
    .refresh = cats_refresh,
    .read_pool = cats_read_pool,
    .name_address = cats_name_address,
    .locate = cats_locate,
    .unwind = cats_unwind,
    .list = cats_list,
    .close = cats_close,
};
