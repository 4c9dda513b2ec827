/*
 * A Core counts its parks, and in the next word its parks and unparks together. Those two words are
 * recognised by having grown in step.
 */
#include "runtimes/tokio/parks.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "target/proc/thread_ids.h"
#include "target/proc/tls.h"

#define FIRST_RELEASE "1.45"
#define CORE_WORDS 48
#define CORE_TRIES 32
#define THREADS_MAX 512
#define WORKERS_MAX 1024
#define SEARCH_REST_FACTOR 2000
#define GROWTH_MIN 3 /* that is taken for proof */
#define GROWTH_MAX (1U << 30)

struct tokio_thread {
    uint64_t pointer, locals;
};

struct tokio_worker {
    uint64_t address, core;     /* a Core stays with its Worker, on whichever thread */
    uint64_t words[CORE_WORDS]; /* of the Core, when its parks were last reported */
    bool lacks_baseline;
};

/* The tag of the thread's Context, or TOKIO_FLAVOURS if it is in no scheduler. */
static unsigned flavour_of(const struct runtime *runtime, uint64_t locals, uint64_t *context)
{
    const struct tokio_queues *layout = &runtime->config.tokio.flavours[TOKIO_MULTI_THREAD];

    *context = process_read_word(runtime->process, locals + layout->context_tls);
    return *context ? (uint8_t)process_read_word(runtime->process, *context) : TOKIO_FLAVOURS;
}

/* The parks of a worker on a new thread are reported late, but none is lost. */
static void find_threads(struct tokio_parks *parks, const struct runtime *runtime)
{
    const struct tokio_config *config = &runtime->config.tokio;
    int64_t cpu_ns = thread_cpu_ns();
    AUTO_FREE thread_ids ids = thread_ids_read(runtime->process->pid);

    parks->threads.count = 0;
    for (size_t i = 0; ids.count <= THREADS_MAX && i < ids.count; i++) {
        uint64_t pointer = thread_pointer_of(runtime->process, ids.items[i].tid), context;
        uint64_t base = pointer ? tls_read_base(runtime->process, &config->slot, pointer) : 0;
        struct tokio_thread thread = {pointer, TOKIO_LOCALS(config, base)};

        if (base && flavour_of(runtime, thread.locals, &context) < TOKIO_FLAVOURS)
            *vec_push(&parks->threads) = thread;
    }
    parks->next_search_ns = now_ns() + SEARCH_REST_FACTOR * (thread_cpu_ns() - cpu_ns);
}

static bool is_in_step(const uint64_t *words)
{
    return 2 * words[0] - words[1] <= 1 && words[0] <= words[1];
}

/* Negative unless both pairs of words can be the counts. */
static int64_t growth(const uint64_t *before, const uint64_t *now)
{
    return is_in_step(before) && is_in_step(now) && now[0] - before[0] <= GROWTH_MAX
               ? (int64_t)(now[0] - before[0])
               : -1;
}

/* The size of a Core is unknown, so the search ends where another begins. */
static size_t find_count(const struct tokio_parks *parks, const struct tokio_worker *worker,
                         const uint64_t *now)
{
    size_t words = CORE_WORDS;

    vec_each (other, &parks->workers) {
        if (other->core > worker->core && (other->core - worker->core) / sizeof *now < words)
            words = (other->core - worker->core) / sizeof *now;
    }
    for (size_t i = 0; i + 1 < words; i++) {
        if (growth(worker->words + i, now + i) >= GROWTH_MIN)
            return i + 1;
    }
    return 0;
}

/* A Worker that appears after the first read is new, so it counts from zero. */
static struct tokio_worker *worker_at(struct tokio_parks *parks, uint64_t address)
{
    vec_each (worker, &parks->workers) {
        if (worker->address == address)
            return worker;
    }
    if (parks->workers.count == WORKERS_MAX)
        return NULL;

    struct tokio_worker *worker = vec_push(&parks->workers);

    *worker = (struct tokio_worker){address, .lacks_baseline = !parks->has_baseline};
    return worker;
}

/* Those that have not been reported yet. The Context has no Core between polls. */
static int64_t take_parks(struct tokio_parks *parks, const struct runtime *runtime,
                          struct tokio_worker *worker, uint64_t core_field)
{
    uint64_t core = 0, now[CORE_WORDS];

    for (unsigned i = 0; i < (worker->core ? 1 : CORE_TRIES) && !core; i++)
        core = process_read_word(runtime->process, core_field);
    worker->core = core ?: worker->core;
    if (!process_read(runtime->process, worker->core, now, sizeof now))
        return 0;
    if (worker->lacks_baseline)
        memcpy(worker->words, now, sizeof now);
    worker->lacks_baseline = false;
    if (!parks->count_word && parks->has_baseline)
        parks->count_word = find_count(parks, worker, now);
    if (!parks->count_word || !is_in_step(now + parks->count_word - 1))
        return 0;

    int64_t count = growth(worker->words + parks->count_word - 1, now + parks->count_word - 1);

    memcpy(worker->words, now, sizeof now);
    return count > 0 ? count : 0;
}

void tokio_parks_read(struct tokio_parks *parks, const struct runtime *runtime,
                      struct scheduler_counters *counters)
{
    const struct tokio_queues *layout = &runtime->config.tokio.flavours[TOKIO_MULTI_THREAD];
    bool is_complete = true;

    if (!layout->is_tagged || strverscmp(runtime->version, FIRST_RELEASE) < 0)
        return;
    if (now_ns() >= parks->next_search_ns)
        find_threads(parks, runtime);
    vec_each (thread, &parks->threads) {
        uint64_t context;
        unsigned flavour = flavour_of(runtime, thread->locals, &context);
        struct tokio_worker *worker =
            flavour == TOKIO_MULTI_THREAD
                ? worker_at(parks,
                            process_read_word(runtime->process, context + layout->context_owner))
                : NULL;

        is_complete &= worker ? !worker->lacks_baseline : flavour == TOKIO_FLAVOURS;
        if (worker)
            *vec_push(&counters->workers) = (struct worker_counters){
                .thread_pointer = thread->pointer,
                take_parks(parks, runtime, worker, context + layout->context_core)};
    }
    counters->has_parks = is_complete && parks->count_word && counters->workers.count;
    counters->is_missed = !parks->count_word && parks->has_baseline && counters->workers.count;
    parks->has_baseline = true;
}

void tokio_parks_close(struct tokio_parks *parks)
{
    free(parks->threads.items);
    free(parks->workers.items);
}
