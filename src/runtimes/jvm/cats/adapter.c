/* cats-effect with no agent: its workers, read from the JVM's memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "runtimes/jvm/cats/pools.h"
#include "runtimes/jvm/hotspot/frames.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/open.h"
#include "runtimes/jvm/hotspot/redefinition.h"
#include "runtimes/jvm/loom/layout.h"
#include "target/proc/procfs.h"

#define COMMAND_LINE_BYTES (1 << 18)
#define JAR_PREFIX "cats-effect_"
#define SEARCH_EVERY_NS (50 * NS_PER_MS)
/* A search for classes reads every thread or class, so the next waits this many times as long. */
#define SEARCH_REST_FACTOR 200
/* The first and last reads cannot be made up for, so they wait this long for a collection to
 * end. */
#define GC_WAIT_NS (2 * NS_PER_S)

#define NEWEST_KNOWN "3.7"
#define FIRST_UNTRIED "3.8"

struct cats_runtime {
    struct runtime runtime;
    struct hotspot *vm;
    struct walker walker;
    struct cats_layout layout;
    struct cats_counts counts; /* at the last read */
    uint64_t constants_class;
    int64_t next_search_ns;
    bool is_mismatched, has_baseline;
};

static struct cats_runtime *cats_of(struct runtime *runtime)
{
    return (struct cats_runtime *)runtime;
}

static void cats_close(struct runtime *runtime)
{
    struct cats_runtime *cats = cats_of(runtime);

    free(cats->counts.slots.items);
    hotspot_frames_close(&cats->walker);
    hotspot_close(cats->vm);
}

/* From a class path with a name like cats-effect_2.13-3.6.3.jar. */
static bool find_jar(const struct process *process, char version[32])
{
    AUTO_FREE char *line = xcalloc(COMMAND_LINE_BYTES, 1);
    AUTO_CLOSE int dir = procfs_open_live(process->pid);
    ssize_t size = dir < 0 ? 0 : procfs_read(dir, "cmdline", line, COMMAND_LINE_BYTES);
    const char *end = line + MAX(size, 0);
    bool is_found = false;

    /* The folders of a Maven repository match too, before the jar does. */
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
    int64_t start_ns = now_ns(), cpu_ns = thread_cpu_ns();
    bool has_changed = false;

    if (start_ns < cats->next_search_ns || cats->is_mismatched)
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
    cats->next_search_ns =
        start_ns + SEARCH_EVERY_NS + SEARCH_REST_FACTOR * (thread_cpu_ns() - cpu_ns);
    return has_changed;
}

static bool read_counts(struct cats_runtime *cats, int64_t wait_ns, struct cats_counts *counts)
{
    int64_t until_ns = now_ns() + wait_ns, epoch;

    do {
        epoch = hotspot_heap_epoch(cats->vm);
        if (cats_counts_read(cats->vm, &cats->layout, &cats->runtime.config.cats, counts))
            return true;
    } while (now_ns() < until_ns &&
             (epoch == HOTSPOT_IN_PAUSE || epoch != hotspot_heap_epoch(cats->vm)));
    return false;
}

static void cats_read_counters(struct runtime *runtime, bool is_last,
                               struct scheduler_counters *counters)
{
    struct cats_runtime *cats = cats_of(runtime);
    const struct cats_config *config = &runtime->config.cats;
    struct cats_counts now;

    if (!config->worker_class) {
        /* No pool has started, and its first read will count from zero. */
        counters->has_steals = counters->has_parks = counters->has_handoffs = !cats->is_mismatched;
        return;
    }
    if (!read_counts(cats, is_last ? GC_WAIT_NS : 0, &now)) {
        counters->is_missed = true;
        return;
    }
    cats_counts_compare(&cats->counts, &now, counters);
    /*
     * While the first pool is being built, tracing may not be set up, but nothing is stolen.
     * A steal that was counted proves that it is on, without a read that could fail.
     */
    if (now.pools && !now.steals)
        counters->has_steals &=
            cats_is_tracing(cats->vm, &cats->constants_class, config->worker_class);
    counters->has_handoffs = counters->has_parks &= cats->layout.pool_metrics >= 0;
    if (!cats->has_baseline)
        counters->has_steals = counters->has_parks = counters->has_handoffs = false;
    cats->has_baseline = true;
    free(cats->counts.slots.items);
    cats->counts = now;
}

static int prepare(struct cats_runtime *cats, uint64_t worker, struct error *error)
{
    struct runtime *runtime = &cats->runtime;
    struct cats_config *config = &runtime->config.cats;
    const char *lacking = jvm_layout_find_threads(cats->vm, &config->jvm);

    if (lacking)
        return hotspot_refuse(cats->vm, runtime->process, lacking, error);
    if (!find_jar(runtime->process, runtime->version))
        runtime->version[0] = '\0';
    if (worker && (lacking = cats_layout_find(cats->vm, worker, &cats->layout, config)))
        return refuse(runtime, lacking, error);
    cats_refresh(runtime);
    cats->has_baseline = !worker || read_counts(cats, GC_WAIT_NS, &cats->counts);
    hotspot_frames_open(&cats->walker, cats->vm, runtime);
    if (worker && strverscmp(runtime->version, FIRST_UNTRIED) >= 0)
        runtime->newest_known = NEWEST_KNOWN;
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

static enum open_result cats_open(struct runtime *runtime, const struct runtime_options *options,
                                  struct error *error)
{
    struct cats_runtime *cats = cats_of(runtime);
    bool must_wait = is_expected(runtime->process, options);

    if ((must_wait || !options->is_command) && hotspot_open(runtime->process, &cats->vm, error) < 0)
        return OPEN_REFUSED;
    if (!cats->vm)
        return must_wait ? OPEN_STARTING : OPEN_ABSENT;

    uint64_t worker = cats_find_worker_class(cats->vm);
    if (!worker && !must_wait)
        return OPEN_ABSENT;
    runtime->abilities = SHOWS_CURRENT_FIBER | SHOWS_WORKERS_ONLY | SHOWS_QUEUES;
    if (prepare(cats, worker, error) < 0)
        return OPEN_REFUSED;
    if (options->wants_agent)
        error_set(&runtime->why_no_sites, STATUS_NO_RUNTIME,
                  "without the agent, cats-effect shows only its workers");
    return OPEN_DONE;
}

static char *cats_name_group(struct runtime *runtime, const struct group_key *key, char **location)
{
    (void)runtime, (void)key, (void)location;
    return xstrdup("(all fibers)");
}

static bool cats_read_gc(struct runtime *runtime, struct gc_counters *counters)
{
    return hotspot_gc_stats_read(cats_of(runtime)->vm, counters);
}

static size_t cats_locate(struct runtime *runtime, uint64_t address, struct code_location *frames,
                          size_t capacity)
{
    return places_locate(cats_of(runtime)->walker.places, address, frames, capacity);
}

static struct unwind_result cats_unwind(struct runtime *runtime, const struct captured_stack *stack,
                                        uint64_t *addresses, size_t capacity)
{
    return walk_stack(&cats_of(runtime)->walker, stack, addresses, capacity);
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
    .advice = &cats_advice,
    .size = sizeof(struct cats_runtime),
    .open = cats_open,
    .close = cats_close,
    .refresh = cats_refresh,
    .read_counters = cats_read_counters,
    .name_group = cats_name_group,
    .list = cats_list,
    .unwind = cats_unwind,
    .locate = cats_locate,
    .read_gc = cats_read_gc,
};
