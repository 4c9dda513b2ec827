/*
 * As in jdk.internal.vm.ThreadContainers, a thread is in the root's set, in the set of a registered
 * container such as an executor, or in the set of a scope that another thread has open.
 *
 * The collector moves these objects while we read. So the walk goes in batches of buckets, and each
 * batch starts again from the roots and skips the buckets that are done. A bucket is done only if
 * no object in it, or on the path to it, moved while it was read.
 */
#include "runtimes/jvm/loom/containers.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/intern.h"
#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/ref_path.h"
#include "runtimes/jvm/hotspot/threads.h"

#define CONTAINERS "jdk/internal/vm/ThreadContainers"
#define MAP "java/util/concurrent/ConcurrentHashMap"
/* The hashes of a map's special nodes. */
#define HASH_MOVED (-1)
#define HASH_TREE (-2)

#define BATCH_BUCKETS 512
#define IDLE_BATCHES_MAX 2000
#define PAUSE_WAIT_US 1000
#define CHAIN_MAX (1 << 16)
#define DEPTH_MAX 64
#define CELLS_MAX 4096

/* A set_key identifies a set, whose address may change. */
enum set_kind {
    SET_ROOT,
    SET_REGISTRY,
    SET_REGISTERED, /* `first` is its hash in the registry, `second` its bucket */
    SET_SCOPE,      /* `first` is the owner's thread id, `second` the nesting depth */
};

struct set_key {
    uint64_t kind, first, second;
};

struct container_class {
    uint64_t klass;
    int64_t flock, threads;
};

struct walk {
    const struct hotspot *vm;
    const struct jvm_config *config;
    struct jvm_visitor *visitor;
    struct listing *listing;
    uint64_t containers_class, tracking_class, node_class;
    int64_t view_map, map_table, node_hash, node_key, node_next;
    int64_t referent, thread_scopes, scope_previous;
    VEC(struct container_class) classes;

    struct intern sets, visited;
    VEC(uint32_t) next_buckets; /* by a set's number */
    struct hotspot_ref_path path;
    int64_t epoch;
    unsigned batch_buckets, nodes, depth;
};

/* This and each walk_ or visit_ function returns false to end the batch. */
typedef bool member_visitor(struct walk *walk, uint64_t member, struct set_key place);

static bool walk_set(struct walk *walk, uint64_t set, struct set_key key, member_visitor *visit);
static bool visit_thread(struct walk *walk, uint64_t thread, struct set_key place);

static int64_t field_of(const struct walk *walk, const char *class_name, const char *name)
{
    uint64_t klass =
        hotspot_find_class_beside(walk->vm, walk->config->virtual_thread_class, class_name);

    return hotspot_field_offset(walk->vm, klass, name, "");
}

/* Cuts the reference path back to `length`. False if any object on it has moved. */
static bool validate(struct walk *walk, size_t length)
{
    return hotspot_ref_path_rewind(&walk->path, length) &&
           hotspot_heap_epoch(walk->vm) == walk->epoch;
}

static struct container_class describe_class(struct walk *walk, uint64_t klass)
{
    const struct hotspot *vm = walk->vm;

    vec_each (known, &walk->classes) {
        if (known->klass == klass)
            return *known;
    }

    struct container_class found = {klass, hotspot_field_offset(vm, klass, "flock", "L"),
                                    hotspot_field_offset(vm, klass, "threads", "Ljava/util/Set;")};
    if (found.threads < 0)
        found.threads = hotspot_field_offset(vm, klass, "virtualThreads", "Ljava/util/Set;");
    if (walk->classes.count < DEPTH_MAX)
        *vec_push(&walk->classes) = found;
    return found;
}

static bool walk_container(struct walk *walk, uint64_t container, struct set_key key)
{
    struct container_class kind = describe_class(walk, hotspot_class_of(walk->vm, container));

    if (kind.flock >= 0) {
        container = hotspot_ref_path_field(&walk->path, container, kind.flock);
        kind = describe_class(walk, hotspot_class_of(walk->vm, container));
    }
    return walk_set(walk, hotspot_ref_path_field(&walk->path, container, kind.threads), key,
                    visit_thread);
}

static bool visit_registered(struct walk *walk, uint64_t weak_reference, struct set_key place)
{
    return walk_container(walk, hotspot_ref_path_field(&walk->path, weak_reference, walk->referent),
                          place);
}

static bool walk_scopes(struct walk *walk, uint64_t thread, uint64_t id)
{
    uint64_t scopes[DEPTH_MAX], count = 0;
    bool goes_on = true;

    if (walk->depth == DEPTH_MAX)
        return true;
    for (uint64_t scope = hotspot_ref_path_field(&walk->path, thread, walk->thread_scopes);
         scope && count < DEPTH_MAX;
         scope = hotspot_ref_path_field(&walk->path, scope, walk->scope_previous))
        scopes[count++] = scope;
    walk->depth++;
    for (uint64_t i = 0; i < count && goes_on; i++)
        goes_on = walk_container(walk, scopes[count - 1 - i], (struct set_key){SET_SCOPE, id, i});
    walk->depth--;
    return goes_on;
}

static bool visit_thread(struct walk *walk, uint64_t thread, struct set_key place)
{
    uint64_t id;

    (void)place;
    if (!hotspot_value(walk->vm, thread, walk->config->thread_tid, &id, sizeof id))
        return true;
    if (hotspot_class_of(walk->vm, thread) == walk->config->virtual_thread_class &&
        !intern_has_address(&walk->visited, id)) {
        if (!walk->visitor->visit(walk->visitor, thread, id, walk->epoch))
            return false;
        intern_add_address(&walk->visited, id);
    }
    return walk_scopes(walk, thread, id);
}

static bool walk_chain(struct walk *walk, uint64_t node, uint32_t bucket, member_visitor *visit)
{
    for (int i = 0; node; i++) {
        uint64_t klass = hotspot_class_of(walk->vm, node);
        int32_t hash;

        if (i == CHAIN_MAX ||
            (++walk->nodes % BATCH_BUCKETS == 0 && walk->listing->must_stop(walk->listing)))
            return false;
        if (!hotspot_class_extends(walk->vm, klass, walk->node_class) ||
            !hotspot_value(walk->vm, node, walk->node_hash, &hash, sizeof hash))
            return false;
        if (hash >= 0 && !visit(walk, hotspot_ref_path_field(&walk->path, node, walk->node_key),
                                (struct set_key){SET_REGISTERED, (uint64_t)hash, bucket}))
            return false;
        /* The map is growing, which takes it only a moment. */
        if (hash == HASH_MOVED)
            return false;
        node = hotspot_ref_path_field(&walk->path, node,
                                      hash == HASH_TREE
                                          ? hotspot_field_offset(walk->vm, klass, "first", "L")
                                          : walk->node_next);
    }
    return true;
}

/* When a table doubles, a member stays in its bucket or moves to a later one, so none is missed. */
static bool walk_set(struct walk *walk, uint64_t set, struct set_key key, member_visitor *visit)
{
    uint64_t map = hotspot_ref_path_field(&walk->path, set, walk->view_map);
    uint64_t table = hotspot_ref_path_field(&walk->path, map, walk->map_table);
    struct hotspot_array buckets;

    if (!table)
        return true;
    if (!hotspot_array(walk->vm, table, &buckets))
        return false;

    uint32_t number = intern_add(&walk->sets, &key, sizeof key);
    if (number == walk->next_buckets.count)
        (void)vec_push(&walk->next_buckets);
    for (uint32_t bucket = walk->next_buckets.items[number]; bucket < buckets.length; bucket++) {
        size_t length = walk->path.length;
        uint64_t node = hotspot_ref_path_element(&walk->path, &buckets, bucket);

        if (!walk_chain(walk, node, bucket, visit) || !validate(walk, length))
            return false;
        walk->next_buckets.items[number] = bucket + 1;
        if (++walk->batch_buckets >= BATCH_BUCKETS)
            return false;
    }
    return true;
}

static bool walk_platform_threads(struct walk *walk)
{
    AUTO_FREE hotspot_threads threads = hotspot_threads_read(walk->vm);

    vec_each (thread, &threads) {
        uint64_t object = hotspot_ref_path_thread(&walk->path, thread->address);

        if (!visit_thread(walk, object, (struct set_key){0}) || !validate(walk, 0))
            return false;
    }
    return threads.count;
}

static bool walk_static_set(struct walk *walk, uint64_t klass, const char *name, enum set_kind kind,
                            member_visitor *visit)
{
    uint64_t set = hotspot_ref_path_static(&walk->path, klass, name);

    return walk_set(walk, set, (struct set_key){.kind = kind}, visit) && validate(walk, 0);
}

static bool walk_batch(struct walk *walk)
{
    walk->batch_buckets = 0;
    walk->path.length = 0;
    walk->epoch = hotspot_heap_epoch(walk->vm);
    return walk->epoch >= 0 &&
           walk_static_set(walk, walk->tracking_class, "VTHREADS", SET_ROOT, visit_thread) &&
           walk_static_set(walk, walk->containers_class, "CONTAINER_REGISTRY", SET_REGISTRY,
                           visit_registered) &&
           walk_platform_threads(walk);
}

/* With -Djdk.trackAllThreads=false, the root has only a LongAdder of its threads. */
static int64_t count_untracked(const struct walk *walk)
{
    const struct hotspot *vm = walk->vm;
    uint64_t counting = hotspot_find_class_beside(
        vm, walk->containers_class, CONTAINERS "$RootContainer$CountingRootContainer");
    uint64_t adder =
        hotspot_reference_at(vm, hotspot_static_address(vm, counting, "VTHREAD_COUNT", "L"));
    uint64_t klass = hotspot_class_of(vm, adder), sum, part;
    struct hotspot_array cells = {0};

    if (!hotspot_value(vm, adder, hotspot_field_offset(vm, klass, "base", "J"), &sum, sizeof sum))
        return -1;
    hotspot_array(vm, hotspot_reference(vm, adder, hotspot_field_offset(vm, klass, "cells", "[")),
                  &cells);
    for (uint32_t i = 0; i < cells.length && i < CELLS_MAX; i++) {
        uint64_t cell = hotspot_element(vm, &cells, i);
        int64_t value = hotspot_field_offset(vm, hotspot_class_of(vm, cell), "value", "J");

        if (hotspot_value(vm, cell, value, &part, sizeof part))
            sum += part;
    }
    return (int64_t)sum < 0 ? -1 : (int64_t)sum;
}

static bool find_layout(struct walk *walk)
{
    const struct hotspot *vm = walk->vm;
    uint64_t vthread = walk->config->virtual_thread_class;

    walk->tracking_class =
        hotspot_find_class_beside(vm, vthread, CONTAINERS "$RootContainer$TrackingRootContainer");
    walk->node_class = hotspot_find_class_beside(vm, vthread, MAP "$Node");
    walk->view_map = field_of(walk, MAP "$CollectionView", "map");
    walk->map_table = field_of(walk, MAP, "table");
    walk->node_hash = hotspot_field_offset(vm, walk->node_class, "hash", "I");
    walk->node_key = hotspot_field_offset(vm, walk->node_class, "key", "L");
    walk->node_next = hotspot_field_offset(vm, walk->node_class, "next", "L");
    walk->referent = field_of(walk, "java/lang/ref/Reference", "referent");
    walk->thread_scopes = hotspot_field_offset(vm, vthread, "headStackableScopes", "L");
    walk->scope_previous = field_of(walk, "jdk/internal/vm/StackableScope", "previous");
    return (walk->view_map | walk->map_table | walk->node_hash | walk->node_key | walk->node_next |
            walk->referent | walk->thread_scopes | walk->scope_previous) >= 0;
}

static int64_t walk_batches(struct walk *walk)
{
    for (int idle_batches = 0; !walk_batch(walk);) {
        idle_batches = walk->batch_buckets ? 0 : idle_batches + 1;
        if (idle_batches > IDLE_BATCHES_MAX || walk->listing->must_stop(walk->listing))
            return -1;
        if (idle_batches)
            usleep(PAUSE_WAIT_US);
    }
    return walk->tracking_class ? 0 : count_untracked(walk);
}

int64_t jvm_each_thread(const struct jvm_runtime *jvm, struct jvm_visitor *visitor,
                        struct listing *listing)
{
    const struct jvm_config *config = &jvm->runtime.config.jvm;
    struct walk walk = {
        .vm = jvm->vm,
        .config = config,
        .visitor = visitor,
        .listing = listing,
        .path = {.vm = jvm->vm},
        .containers_class =
            hotspot_find_class_beside(jvm->vm, config->virtual_thread_class, CONTAINERS),
    };

    /* Starting the first virtual thread loads both classes. */
    if (!walk.containers_class || !jvm->late_classes[JVM_BODY])
        return 0;

    int64_t left_out = find_layout(&walk) ? walk_batches(&walk) : -1;

    intern_clear(&walk.sets);
    intern_clear(&walk.visited);
    free(walk.next_buckets.items);
    free(walk.classes.items);
    return left_out;
}
