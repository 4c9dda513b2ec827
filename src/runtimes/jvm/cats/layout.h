/* Where cats-effect 3.5 to 3.7 keeps its workers' state. */
#pragma once

#include "bpf/abi/runtimes/cats.h"
#include "runtimes/jvm/hotspot/vm.h"

/* Offsets of fields that only user space reads. Those of `metrics` are negative before 3.6. */
struct cats_layout {
    int64_t pool_id, pool_queues, pool_metrics;
    int64_t queue_stolen;
    int64_t metrics_parks, metrics_handoffs;
    uint64_t pool_class, queue_class, metrics_class;
};

/* The class of a thread that is one of cats-effect's workers; 0 if no thread is. */
uint64_t cats_find_worker_class(const struct hotspot *vm);

/* Sets `config->worker_class` only on success. Otherwise it returns the name of what is missing. */
const char *cats_layout_find(const struct hotspot *vm, uint64_t worker_class,
                             struct cats_layout *layout, struct cats_config *config);

/* For the classes that the first fiber loads. True if it has added to `config`. */
bool cats_layout_find_fibers(const struct hotspot *vm, struct cats_config *config);

/* Whether cats-effect runs with tracing on, without which it counts no steals. */
bool cats_is_tracing(const struct hotspot *vm, uint64_t *constants_class, uint64_t worker_class);
