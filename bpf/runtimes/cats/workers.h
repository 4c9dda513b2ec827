/* Telling a worker of cats-effect from other threads, and whether it is awake. */
#pragma once

#include "bpf/runtimes/jvm/threads.h"

/* The WorkerThread of a JavaThread, or 0. */
static __always_inline __u64 cats_worker(struct cats_config *config, reader_t reader, __u64 thread)
{
    struct jvm_heap *heap = &config->jvm.heap;
    __u64 object = thread ? jvm_handle(heap, reader, thread + config->jvm.java_thread_object) : 0;

    return object && jvm_class(heap, reader, object) == config->worker_class ? object : 0;
}

/* A spare thread, kept after it has blocked, has no `parked`. */
static __always_inline bool cats_is_up(struct cats_config *config, reader_t reader, __u64 worker)
{
    struct jvm_heap *heap = &config->jvm.heap;
    __u64 parked = jvm_field(heap, reader, worker, config->worker_parked);

    if (!parked)
        return false;
    if (!config->unparked_class)
        return !PEEK(reader, __u32, parked + config->parked_value);
    return jvm_class(heap, reader, jvm_field(heap, reader, parked, config->parked_value)) ==
           config->unparked_class;
}
