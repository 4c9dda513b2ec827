#include "runtimes/jvm/cats/pools.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/ref_path.h"
#include "runtimes/jvm/hotspot/threads.h"

#define SLOTS_MAX 4096
#define COUNT_MAX (INT64_C(1) << 48)
#define DELTA_MAX (INT64_C(1) << 36)
#define ATTEMPTS 4
#define PAUSE_WAIT_US 2000

struct pool {
    uint64_t object;
    size_t first, count; /* among the slots */
};

struct scan {
    const struct hotspot *vm;
    const struct cats_layout *layout;
    const struct cats_config *config;
    struct cats_counts *counts;
    VEC(struct pool) pools;
    struct hotspot_ref_path path;
};

static bool read_count(const struct hotspot *vm, uint64_t object, int64_t offset, int64_t *count)
{
    return hotspot_value(vm, object, offset, count, sizeof *count) && *count >= 0 &&
           *count < COUNT_MAX;
}

/* A steal is counted by the queue that lost the fiber, not by the thief's. */
static bool read_queue(struct scan *scan, uint64_t queue)
{
    int64_t stolen;

    if (hotspot_class_of(scan->vm, queue) != scan->layout->queue_class ||
        !read_count(scan->vm, queue, scan->layout->queue_stolen, &stolen))
        return false;
    scan->counts->steals += stolen;
    return true;
}

static bool read_metrics(const struct scan *scan, uint64_t metrics, struct cats_slot *slot)
{
    const struct cats_layout *layout = scan->layout;

    return hotspot_class_of(scan->vm, metrics) == layout->metrics_class &&
           read_count(scan->vm, metrics, layout->metrics_parks, &slot->parks) &&
           read_count(scan->vm, metrics, layout->metrics_handoffs, &slot->handoffs);
}

static const struct pool *read_pool(struct scan *scan, uint64_t object)
{
    const struct hotspot *vm = scan->vm;
    const struct cats_layout *layout = scan->layout;
    bool has_metrics = layout->pool_metrics >= 0;
    struct hotspot_array queues, metrics;
    uint64_t id = 0;

    vec_each (known, &scan->pools)
        if (known->object == object)
            return known;
    if (hotspot_class_of(vm, object) != layout->pool_class ||
        !hotspot_array(vm, hotspot_ref_path_field(&scan->path, object, layout->pool_queues),
                       &queues) ||
        !queues.length || queues.length > SLOTS_MAX - scan->counts->slots.count)
        return NULL;
    if (has_metrics &&
        !(hotspot_array(vm, hotspot_ref_path_field(&scan->path, object, layout->pool_metrics),
                        &metrics) &&
          hotspot_value(vm, object, layout->pool_id, &id, sizeof id)))
        return NULL;

    struct pool *pool = vec_push(&scan->pools);
    *pool = (struct pool){object, scan->counts->slots.count, queues.length};
    for (uint32_t i = 0; i < queues.length; i++) {
        struct cats_slot *slot = vec_push(&scan->counts->slots);
        size_t length = scan->path.length;

        *slot = (struct cats_slot){.pool_id = id, .index = i};
        if (!read_queue(scan, hotspot_ref_path_element(&scan->path, &queues, i)) ||
            (has_metrics &&
             !read_metrics(scan, hotspot_ref_path_element(&scan->path, &metrics, i), slot)) ||
            !hotspot_ref_path_rewind(&scan->path, length))
            return NULL;
    }
    return pool;
}

static bool read_thread(struct scan *scan, uint64_t thread)
{
    const struct hotspot *vm = scan->vm;
    uint64_t worker = hotspot_ref_path_thread(&scan->path, thread);
    uint8_t is_blocking;
    uint32_t index;

    if (hotspot_class_of(vm, worker) != scan->config->worker_class)
        return true;

    const struct pool *pool =
        read_pool(scan, hotspot_ref_path_field(&scan->path, worker, scan->config->worker_pool));
    /* In this order, since WorkerThread.init sets them in the other. */
    if (!pool || !hotspot_value(vm, worker, scan->config->worker_blocking, &is_blocking, 1) ||
        !hotspot_value(vm, worker, scan->config->worker_index, &index, sizeof index) ||
        index >= pool->count)
        return false;
    if (!is_blocking)
        scan->counts->slots.items[pool->first + index].thread_pointer =
            hotspot_thread_pointer(vm, thread);
    return true;
}

static bool read_once(struct scan *scan)
{
    int64_t epoch = hotspot_heap_epoch(scan->vm);
    if (epoch < 0)
        return false;

    AUTO_FREE hotspot_threads threads = hotspot_threads_read(scan->vm);
    bool is_read = threads.count > 0;
    for (size_t i = 0; is_read && i < threads.count; i++) {
        size_t pools = scan->pools.count, length = scan->path.length;

        is_read = read_thread(scan, threads.items[i].address);
        /* Keep the path to a new pool, since a pool that moved unnoticed would be counted twice. */
        if (scan->pools.count > pools)
            length = scan->path.length;
        is_read = is_read && hotspot_ref_path_rewind(&scan->path, length);
    }
    scan->counts->pools = scan->pools.count;
    return is_read && hotspot_heap_epoch(scan->vm) == epoch;
}

bool cats_counts_read(const struct hotspot *vm, const struct cats_layout *layout,
                      const struct cats_config *config, struct cats_counts *counts)
{
    struct scan scan = {vm, layout, config, counts, {0}, {.vm = vm}};
    bool is_read = false;

    *counts = (struct cats_counts){0};
    for (int attempt = 0; attempt < ATTEMPTS && !is_read; attempt++) {
        if (attempt)
            usleep(PAUSE_WAIT_US);
        counts->steals = 0;
        counts->slots.count = scan.pools.count = scan.path.length = 0;
        is_read = read_once(&scan);
    }
    free(scan.pools.items);
    if (!is_read) {
        free(counts->slots.items);
        *counts = (struct cats_counts){0};
    }
    return is_read;
}

static bool is_plausible(int64_t gain)
{
    return gain >= 0 && gain < DELTA_MAX;
}

/* A pool that is new has counted from zero. */
static struct cats_slot slot_before(const struct cats_counts *before, const struct cats_slot *slot)
{
    vec_each (old, &before->slots)
        if (old->pool_id == slot->pool_id && old->index == slot->index)
            return *old;
    return (struct cats_slot){0};
}

void cats_counts_compare(const struct cats_counts *before, struct cats_counts *now,
                         struct scheduler_counters *counters)
{
    counters->steals = now->steals - before->steals;
    counters->has_steals = now->pools >= before->pools && is_plausible(counters->steals);
    counters->has_parks = true;
    vec_each (slot, &now->slots) {
        struct cats_slot old = slot_before(before, slot);

        counters->has_parks &=
            is_plausible(slot->parks - old.parks) && is_plausible(slot->handoffs - old.handoffs);
        if (slot->thread_pointer) {
            *vec_push(&counters->workers) = (struct worker_counters){
                slot->thread_pointer, slot->parks - old.parks, slot->handoffs - old.handoffs};
        } else {
            /* Keep the deltas for the thread that takes the slot. */
            slot->parks = old.parks;
            slot->handoffs = old.handoffs;
        }
    }
}
