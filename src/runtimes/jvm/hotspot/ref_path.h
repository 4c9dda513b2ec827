/*
 * The references that led from a root to an object. ZGC and Shenandoah move objects, and reuse
 * their memory, within one epoch of the heap. What was read from an object is true only if each of
 * these references still leads to the same address afterwards.
 */
#pragma once

#include "runtimes/jvm/hotspot/heap.h"

#define HOTSPOT_REF_PATH_MAX 1024

struct hotspot_ref_path {
    const struct hotspot *vm;
    size_t length;
    struct hotspot_step {
        uint64_t slot, object;
        bool is_handle;
    } steps[HOTSPOT_REF_PATH_MAX];
};

/* The roots: a static field, and the java.lang.Thread of a JavaThread. */
uint64_t hotspot_ref_path_static(struct hotspot_ref_path *path, uint64_t klass, const char *name);
uint64_t hotspot_ref_path_thread(struct hotspot_ref_path *path, uint64_t java_thread);

/* As hotspot_reference(), hotspot_element() and hotspot_string(). */
uint64_t hotspot_ref_path_field(struct hotspot_ref_path *path, uint64_t object, int64_t offset);
uint64_t hotspot_ref_path_element(struct hotspot_ref_path *path, const struct hotspot_array *array,
                                  uint32_t index);
bool hotspot_ref_path_string(struct hotspot_ref_path *path, uint64_t string, char *out,
                             size_t size);

/* False if an object on it has moved, a reference has changed, or it is too long to tell. Always
 * true under a collector that moves objects only in pauses, for which the epoch tells. */
bool hotspot_ref_path_is_valid(const struct hotspot_ref_path *path);

/* As hotspot_ref_path_is_valid(), and then cuts the path back to `length`. */
bool hotspot_ref_path_rewind(struct hotspot_ref_path *path, size_t length);
