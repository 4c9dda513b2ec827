#include "runtimes/jvm/cats/layout.h"

#include "runtimes/jvm/hotspot/search.h"
#include "runtimes/jvm/hotspot/threads.h"

#define UNSAFE "cats/effect/unsafe/"
#define ATOMIC "java/util/concurrent/atomic/Atomic"
#define LINKED_QUEUE "java/util/concurrent/ConcurrentLinkedQueue"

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
    layout->pool_queues = need_field(search, layout->pool_class, "localQueues", "[");
    layout->queue_stolen = need_field(search, layout->queue_class, "stolenFiberCount", "J");

    layout->pool_metrics = hotspot_field_offset(search->vm, layout->pool_class, "metrices", "[");
    if (layout->pool_metrics < 0)
        return;
    layout->pool_id = need_field(search, layout->pool_class, "id", "J");
    layout->metrics_class = need_class(search, worker, UNSAFE "WorkerThread$Metrics");
    layout->metrics_parks = need_field(search, layout->metrics_class, "parkedCount", "J");
    layout->metrics_handoffs = need_field(search, layout->metrics_class, "blockingCount", "J");
}

static void find_queues(struct search *search, uint64_t worker, const struct cats_layout *layout,
                        struct cats_config *config)
{
    uint64_t thread = hotspot_superclass(search->vm, worker);
    uint64_t node = need_class(search, thread, LINKED_QUEUE "$Node");

    config->worker_queue = need_field(search, worker, "queue", "L");
    config->worker_bypass = need_field(search, worker, "cedeBypass", "L");
    config->worker_external = need_field(search, worker, "external", "L" UNSAFE "ScalQueue;");
    config->queue_head = need_field(search, layout->queue_class, "head", "I");
    config->queue_tail = need_field(search, layout->queue_class, "tailPublisher", "I");
    config->queue_buffer =
        need_field(search, layout->queue_class, "buffer", "[Ljava/lang/Runnable;");
    config->pool_state = need_field(search, layout->pool_class, "state", "L" ATOMIC "Integer;");
    config->state_value =
        need_field(search, need_class(search, thread, ATOMIC "Integer"), "value", "I");
    config->external_lists = need_field(search, need_class(search, worker, UNSAFE "ScalQueue"),
                                        "queues", "[L" LINKED_QUEUE ";");
    config->list_head = need_field(search, need_class(search, thread, LINKED_QUEUE), "head", "L");
    config->node_item = need_field(search, node, "item", "L");
    config->node_next = need_field(search, node, "next", "L");
}

const char *cats_layout_find(const struct hotspot *vm, uint64_t worker_class,
                             struct cats_layout *layout, struct cats_config *config)
{
    struct search search = {vm, NULL};

    find_status(&search, worker_class, config);
    find_parking(&search, worker_class, config);
    find_pool(&search, worker_class, layout);
    find_queues(&search, worker_class, layout, config);
    config->worker_blocking = need_field(&search, worker_class, "blocking", "Z");
    config->worker_active = need_field(&search, worker_class, "_active", "L");
    config->worker_pool = need_field(&search, worker_class, "pool", "L");
    config->worker_index = need_field(&search, worker_class, "_index", "I");
    config->worker_tick = optional_field(vm, worker_class, "tick", "I");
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
