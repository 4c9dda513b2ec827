#include "runtimes/jvm/cats/pools.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/ref_path.h"
#include "runtimes/jvm/hotspot/threads.h"

#define PLACES_MAX 4096
#define COUNT_MAX (INT64_C(1) << 48)
#define GAIN_MAX (INT64_C(1) << 36)
#define QUEUE_CAPACITY 256
#define ATTEMPTS 4
#define PAUSE_WAIT_US 2000

struct pool {
    uint64_t object;
    size_t first, count; /* among the places */
};

struct survey {
    const struct hotspot *vm;
    const struct cats_layout *layout;
    const struct cats_config *config;
    struct cats_counts *counts;
    VEC(struct pool) pools;
    struct hotspot_ref_path ref_path;
};

static bool read_count(const struct hotspot *vm, uint64_t object, int64_t offset, int64_t *count)
{
    return hotspot_value(vm, object, offset, count, sizeof *count) && *count >= 0 &&
           *count < COUNT_MAX;
}

/* As LocalQueue.size. A steal is counted by the queue that lost the fiber, not by the thief's. */
static bool read_queue(struct survey *survey, uint64_t queue, struct cats_place *place)
{
    const struct hotspot *vm = survey->vm;
    uint16_t head, tail;
    int64_t stolen;

    if (hotspot_class_of(vm, queue) != survey->layout->queue_class ||
        !hotspot_value(vm, queue, survey->config->queue_head, &head, sizeof head) ||
        !hotspot_value(vm, queue, survey->layout->queue_tail, &tail, sizeof tail) ||
        !read_count(vm, queue, survey->layout->queue_stolen, &stolen))
        return false;

    uint16_t length = tail - head;
    place->queue_len = length <= QUEUE_CAPACITY ? length : -1;
    survey->counts->steals += stolen;
    return true;
}

static bool read_metrics(const struct survey *survey, uint64_t metrics, struct cats_place *place)
{
    const struct cats_layout *layout = survey->layout;

    return hotspot_class_of(survey->vm, metrics) == layout->metrics_class &&
           read_count(survey->vm, metrics, layout->metrics_parks, &place->parks) &&
           read_count(survey->vm, metrics, layout->metrics_handoffs, &place->handoffs);
}

static const struct pool *read_pool(struct survey *survey, uint64_t object)
{
    const struct hotspot *vm = survey->vm;
    const struct cats_layout *layout = survey->layout;
    bool has_metrics = layout->pool_metrics >= 0;
    struct hotspot_array queues, metrics;
    uint64_t id = 0;

    vec_each (known, &survey->pools)
        if (known->object == object)
            return known;
    if (hotspot_class_of(vm, object) != layout->pool_class ||
        !hotspot_array(vm, hotspot_ref_path_field(&survey->ref_path, object, layout->pool_queues),
                       &queues) ||
        !queues.length || queues.length > PLACES_MAX - survey->counts->places.count)
        return NULL;
    if (has_metrics &&
        !(hotspot_array(vm, hotspot_ref_path_field(&survey->ref_path, object, layout->pool_metrics),
                        &metrics) &&
          hotspot_value(vm, object, layout->pool_id, &id, sizeof id)))
        return NULL;

    struct pool *pool = vec_push(&survey->pools);
    *pool = (struct pool){object, survey->counts->places.count, queues.length};
    for (uint32_t i = 0; i < queues.length; i++) {
        struct cats_place *place = vec_push(&survey->counts->places);
        size_t length = survey->ref_path.length;

        *place = (struct cats_place){.pool_id = id, .index = i};
        if (!read_queue(survey, hotspot_ref_path_element(&survey->ref_path, &queues, i), place) ||
            (has_metrics &&
             !read_metrics(survey, hotspot_ref_path_element(&survey->ref_path, &metrics, i),
                           place)) ||
            !hotspot_ref_path_retrace(&survey->ref_path, length))
            return NULL;
    }
    return pool;
}

static bool read_thread(struct survey *survey, uint64_t thread)
{
    const struct hotspot *vm = survey->vm;
    uint64_t worker = hotspot_ref_path_thread(&survey->ref_path, thread);
    uint8_t is_blocking;
    uint32_t index;

    if (hotspot_class_of(vm, worker) != survey->config->worker_class)
        return true;

    const struct pool *pool = read_pool(
        survey, hotspot_ref_path_field(&survey->ref_path, worker, survey->layout->worker_pool));
    /* In this order, since WorkerThread.init sets them in the other. */
    if (!pool || !hotspot_value(vm, worker, survey->config->worker_blocking, &is_blocking, 1) ||
        !hotspot_value(vm, worker, survey->layout->worker_index, &index, sizeof index) ||
        index >= pool->count)
        return false;
    if (!is_blocking)
        survey->counts->places.items[pool->first + index].thread_pointer =
            hotspot_thread_pointer(vm, thread);
    return true;
}

static bool read_once(struct survey *survey)
{
    int64_t epoch = hotspot_heap_epoch(survey->vm);
    if (epoch < 0)
        return false;

    hotspot_threads threads = hotspot_threads_read(survey->vm);
    bool is_read = threads.count > 0;
    for (size_t i = 0; is_read && i < threads.count; i++) {
        size_t pools = survey->pools.count, length = survey->ref_path.length;

        is_read = read_thread(survey, threads.items[i].address);
        /* The way to a new pool stays on the reference path, or it would count twice once it has
         * moved. */
        if (survey->pools.count > pools)
            length = survey->ref_path.length;
        is_read = is_read && hotspot_ref_path_retrace(&survey->ref_path, length);
    }
    free(threads.items);
    survey->counts->pools = survey->pools.count;
    return is_read && hotspot_heap_epoch(survey->vm) == epoch;
}

bool cats_counts_read(const struct hotspot *vm, const struct cats_layout *layout,
                      const struct cats_config *config, struct cats_counts *counts)
{
    struct survey survey = {vm, layout, config, counts, {0}, {.vm = vm}};
    bool is_read = false;

    *counts = (struct cats_counts){0};
    for (int attempt = 0; attempt < ATTEMPTS && !is_read; attempt++) {
        if (attempt)
            usleep(PAUSE_WAIT_US);
        counts->steals = 0;
        counts->places.count = survey.pools.count = survey.ref_path.length = 0;
        is_read = read_once(&survey);
    }
    free(survey.pools.items);
    if (!is_read) {
        free(counts->places.items);
        *counts = (struct cats_counts){0};
    }
    return is_read;
}

static bool is_gain(int64_t gain)
{
    return gain >= 0 && gain < GAIN_MAX;
}

/* A pool that is new has counted from zero. */
static struct cats_place place_before(const struct cats_counts *before,
                                      const struct cats_place *place)
{
    vec_each (old, &before->places)
        if (old->pool_id == place->pool_id && old->index == place->index)
            return *old;
    return (struct cats_place){0};
}

void cats_counts_compare(const struct cats_counts *before, struct cats_counts *now,
                         struct scheduler_counters *news)
{
    news->steals = now->steals - before->steals;
    news->has_steals = now->pools >= before->pools && is_gain(news->steals);
    news->has_worker_counts = true;
    vec_each (place, &now->places) {
        struct cats_place old = place_before(before, place);

        news->has_worker_counts &=
            is_gain(place->parks - old.parks) && is_gain(place->handoffs - old.handoffs);
        if (place->thread_pointer) {
            *vec_push(&news->workers) =
                (struct worker_counters){place->thread_pointer, place->parks - old.parks,
                                         place->handoffs - old.handoffs, place->queue_len};
        } else {
            /* Its gains wait for the thread that takes it. */
            place->parks = old.parks;
            place->handoffs = old.handoffs;
        }
    }
}
