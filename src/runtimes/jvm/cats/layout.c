#include "runtimes/jvm/cats/layout.h"

#include "runtimes/jvm/hotspot/search.h"
#include "runtimes/jvm/hotspot/threads.h"

#define UNSAFE "cats/effect/unsafe/"
#define ATOMIC "java/util/concurrent/atomic/Atomic"

uint64_t cats_find_worker_class(const struct hotspot *vm)
{
    return hotspot_find_thread_class(vm, UNSAFE "WorkerThread");
}

static uint32_t optional_field(const struct hotspot *vm, uint64_t klass, const char *name,
                               const char *type)
{
    int64_t offset = hotspot_field_offset(vm, klass, name, type);

    return offset < 0 ? 0 : offset;
}

static void find_status(struct search *search, uint64_t worker, struct cats_config *config)
{
    uint64_t thread = hotspot_superclass(search->vm, worker), owner = thread;

    config->thread_holder = optional_field(search->vm, thread, "holder", "L");
    if (config->thread_holder)
        owner = need_class(search, thread, "java/lang/Thread$FieldHolder");
    config->thread_status = need_field(search, owner, "threadStatus", "I");
}

/* Within 3.6, `parked` changed from a boolean to one of several objects. */
static void find_parking(struct search *search, uint64_t worker, struct cats_config *config)
{
    uint64_t thread = hotspot_superclass(search->vm, worker);

    config->worker_parked = optional_field(search->vm, worker, "parked", "L" ATOMIC "Boolean;");
    if (config->worker_parked) {
        config->parked_value =
            need_field(search, need_class(search, thread, ATOMIC "Boolean"), "value", "I");
        return;
    }
    config->worker_parked = need_field(search, worker, "parked", "L" ATOMIC "Reference;");
    config->parked_value =
        need_field(search, need_class(search, thread, ATOMIC "Reference"), "value", "L");
    config->unparked_class = need_class(search, worker, UNSAFE "ParkedSignal$Unparked$");
}

static void find_pool(struct search *search, uint64_t worker, struct cats_layout *layout)
{
    layout->pool_class = need_class(search, worker, UNSAFE "WorkStealingThreadPool");
    layout->queue_class = need_class(search, worker, UNSAFE "LocalQueue");
    layout->worker_pool = need_field(search, worker, "pool", "L");
    layout->worker_index = need_field(search, worker, "_index", "I");
    layout->pool_queues = need_field(search, layout->pool_class, "localQueues", "[");
    layout->queue_tail = need_field(search, layout->queue_class, "tailPublisher", "I");
    layout->queue_stolen = need_field(search, layout->queue_class, "stolenFiberCount", "J");

    layout->pool_metrics = hotspot_field_offset(search->vm, layout->pool_class, "metrices", "[");
    if (layout->pool_metrics < 0)
        return;
    layout->pool_id = need_field(search, layout->pool_class, "id", "J");
    layout->metrics_class = need_class(search, worker, UNSAFE "WorkerThread$Metrics");
    layout->metrics_parks = need_field(search, layout->metrics_class, "parkedCount", "J");
    layout->metrics_handoffs = need_field(search, layout->metrics_class, "blockingCount", "J");
}

const char *cats_layout_find(const struct hotspot *vm, uint64_t worker_class,
                             struct cats_layout *layout, struct cats_config *config)
{
    struct search search = {vm, NULL};

    find_status(&search, worker_class, config);
    find_parking(&search, worker_class, config);
    find_pool(&search, worker_class, layout);
    config->worker_blocking = need_field(&search, worker_class, "blocking", "Z");
    config->worker_active = need_field(&search, worker_class, "_active", "L");
    config->worker_queue = need_field(&search, worker_class, "queue", "L");
    config->worker_tick = optional_field(vm, worker_class, "tick", "I");
    config->queue_head = need_field(&search, layout->queue_class, "head", "I");
    config->worker_class = search.lacking ? 0 : worker_class;
    return search.lacking;
}

bool cats_layout_find_fibers(const struct hotspot *vm, struct cats_config *config)
{
    uint64_t worker = config->worker_class;
    uint64_t ring = hotspot_find_class_beside(vm, worker, "cats/effect/tracing/RingBuffer");

    if (!ring)
        return false;
    config->fiber_class = hotspot_find_class_beside(vm, worker, "cats/effect/IOFiber");
    config->fiber_ring = optional_field(vm, config->fiber_class, "tracingEvents", "L");
    config->ring_index = config->fiber_ring ? optional_field(vm, ring, "index", "I") : 0;
    return config->ring_index;
}

bool cats_is_tracing(const struct hotspot *vm, uint64_t *constants_class, uint64_t worker_class)
{
    uint8_t is_on;

    if (!*constants_class)
        *constants_class =
            hotspot_find_class_beside(vm, worker_class, "cats/effect/tracing/TracingConstants");
    return hotspot_static_value(vm, *constants_class, "isStackTracing", "Z", &is_on, 1) && is_on;
}
