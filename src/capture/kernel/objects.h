/*
 * The BPF objects of one run. A runtime's object is loaded once that runtime is met. The first
 * object makes the maps, which the others reuse, and has the hooks on fork, exec and exit.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"
#include "bpf/abi/globals.h"
#include "bpf/abi/runtimes.h"

struct objects_options {
    uint32_t targets; /* how many at once */
    bool probes, samples, gaps;
    bool holds; /* then the first object must be that of RUNTIME_NONE */
    struct load_options bpf;
};

struct objects {
    struct objects_options options;
    bool has_multi_links;
    pthread_mutex_t lock; /* over loading */
    _Atomic(struct bpf_object *) by_runtime[RUNTIME_COUNT];
    struct bpf_object *first;
    struct bpf_object *first_with_runtime; /* has the scheduler hooks and the sampler */
    int links[3];
};

/* Does nothing if the runtime's object is there. Any thread may call it. */
int objects_load(struct objects *objects, enum runtime_id runtime, struct error *error);
void objects_release(struct objects *objects);

/* The kernel skips a BPF program that is already running on the same CPU, and only counts that.
 * These sum that count, recursion_misses. */
uint64_t object_misses(const struct bpf_object *object);
uint64_t objects_misses(const struct objects *objects);

/* Descriptors, by name; negative if the object has no such thing loaded. */
int object_program(const struct bpf_object *object, const char *name);
int object_map(const struct bpf_object *object, const char *name);
int object_probe(const struct bpf_object *object);
