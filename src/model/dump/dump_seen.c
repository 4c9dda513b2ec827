#include "model/dump/dump_seen.h"

static void add_worker(const struct entry *entry, void *context)
{
    struct dump *dump = context;

    *vec_push(&dump->workers) = (struct dump_worker){
        .tid = (pid_t)entry->id,
        .name = dump_text(dump, entry->name),
        .fiber = entry->fiber,
        .queue_len = entry->sums[PERIOD_RUN].values[METRIC_QUEUE_LEN],
    };
}

static void add_fiber(const struct entry *entry, void *context)
{
    struct dump *dump = context;
    struct dump_fiber fiber = {.id = entry->id};

    if (entry->state == FIBER_DONE || !dump_wants(dump, entry->id, entry->name))
        return;

    struct dump_traits traits = {dump_text(dump, entry->name), .phase = entry->phase,
                                 .stack_status = STACK_UNAVAILABLE};
    if (entry->state == FIBER_RUNNING) {
        vec_each (worker, &dump->workers)
            if (worker->fiber == entry->id)
                fiber.worker = worker->tid;
    }
    dump_add_fiber(dump, fiber, &traits);
}

void dump_seen(struct dump *dump, const struct aggregator *aggregator)
{
    dump->is_seen_only = true;
    aggregator_each_open(aggregator, ROW_WORKER, add_worker, dump);
    aggregator_each_open(aggregator, ROW_FIBER, add_fiber, dump);
}
