#include "model/dump/dump.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"

const char *dump_text(struct dump *dump, const char *text)
{
    return text ? intern_bytes(&dump->texts, intern_add(&dump->texts, text, strlen(text))) : NULL;
}

const struct dump_frame *dump_frame(struct dump *dump, const char *function, const char *file,
                                    int line)
{
    struct dump_frame frame = {dump_text(dump, function), dump_text(dump, file), line};

    return intern_bytes(&dump->frames, intern_add(&dump->frames, &frame, sizeof frame));
}

bool dump_wants(struct dump *dump, uint64_t id, const char *name)
{
    enum group_match match = group_pattern_match(&dump->filter.group, name ?: "(unnamed)");

    if (match == GROUP_KEPT_ALONE) {
        dump->fibers.count = dump->clusters.count = 0;
        memset(dump->in_state, 0, sizeof dump->in_state);
        intern_clear(&dump->traits);
    }
    return match != GROUP_LEFT_OUT && (!dump->filter.fiber || dump->filter.fiber == id);
}

void dump_add_fiber(struct dump *dump, struct dump_fiber fiber, const struct dump_traits *traits)
{
    size_t size = (const char *)(traits->frames + traits->frame_count) - (const char *)traits;

    fiber.cluster = intern_add(&dump->traits, traits, size);
    if (fiber.cluster == dump->clusters.count)
        vec_push(&dump->clusters)->traits = intern_bytes(&dump->traits, fiber.cluster);
    dump->clusters.items[fiber.cluster].count++;
    dump->in_state[dump_state(traits->phase)]++;
    *vec_push(&dump->fibers) = fiber;
}

size_t dump_memory_bytes(const struct dump *dump)
{
    return dump->texts.memory_bytes + dump->frames.memory_bytes + dump->traits.memory_bytes +
           dump->fibers.count * sizeof(struct dump_fiber) +
           dump->clusters.count * sizeof(struct dump_cluster);
}

static int by_cluster_and_id(const void *a, const void *b)
{
    const struct dump_fiber *left = a, *right = b;

    return COMPARE(left->cluster, right->cluster) ?: COMPARE(left->id, right->id);
}

static int by_size(const void *a, const void *b)
{
    const struct dump_cluster *left = a, *right = b;

    return COMPARE(right->count, left->count) ?: COMPARE(left->fibers->id, right->fibers->id);
}

static int by_tid(const void *a, const void *b)
{
    const struct dump_worker *left = a, *right = b;

    return COMPARE(left->tid, right->tid);
}

void dump_finish(struct dump *dump)
{
    const struct dump_fiber *next = dump->fibers.items;

    vec_sort(&dump->workers, by_tid);
    vec_sort(&dump->fibers, by_cluster_and_id);
    vec_each (cluster, &dump->clusters) {
        cluster->fibers = next;
        next += cluster->count;
    }
    vec_sort(&dump->clusters, by_size);
}

void dump_release(struct dump *dump)
{
    vec_each (worker, &dump->workers)
        free(worker->queue);
    free(dump->workers.items);
    free(dump->fibers.items);
    free(dump->clusters.items);
    intern_clear(&dump->texts);
    intern_clear(&dump->frames);
    intern_clear(&dump->traits);
}

enum fiber_state dump_state(enum phase phase)
{
    if (phase <= PHASE_THROTTLED)
        return FIBER_RUNNING;
    if (phase == PHASE_QUEUED)
        return FIBER_QUEUED;
    return phase <= PHASE_OTHER ? FIBER_PARKED : FIBER_UNKNOWN;
}

const char *const dump_wait_keys[PHASE_NONE + 1] = {
    [PHASE_IO] = "io",           [PHASE_TIMER] = "timer",     [PHASE_LOCK] = "lock",
    [PHASE_CHANNEL] = "channel", [PHASE_SYSCALL] = "syscall", [PHASE_GC] = "gc",
    [PHASE_OTHER] = "other",
};
