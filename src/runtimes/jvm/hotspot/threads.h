/* A HotSpot JVM's platform threads. */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

struct hotspot_thread {
    uint64_t address;   /* of its JavaThread */
    uint32_t inner_tid; /* in the JVM's own PID namespace: see target/proc/thread_ids.h */
};

/* Release it with free(threads.items). */
typedef VEC(struct hotspot_thread) hotspot_threads;

/* Empty if the list cannot be read, or kept changing. */
hotspot_threads hotspot_threads_read(const struct hotspot *vm);

/* The `inner_tid` of a JavaThread; 0 if it is not in the list. */
uint64_t hotspot_threads_tid(const hotspot_threads *threads, uint64_t java_thread);

/* Its java.lang.Thread, which is the carrier's even while a virtual thread is mounted; or 0. */
uint64_t hotspot_thread_object(const struct hotspot *vm, uint64_t java_thread);

/* 0 if it cannot be read. */
uint64_t hotspot_thread_pointer(const struct hotspot *vm, uint64_t java_thread);

/* The class of that name that a live thread is an instance of; or 0. */
uint64_t hotspot_find_thread_class(const struct hotspot *vm, const char *wanted);
