/*
 * Java objects, under any collector. An object is its address now: use it at once and do not keep
 * it. Every function takes 0 for an object, and -1 for an offset, and then fails, so calls can be
 * chained. Check an object's class before trusting its fields, and bracket reads with
 * hotspot_heap_epoch(), and keep a reference path (ref_path.h), where a wrong number would matter.
 */
#pragma once

#include "bpf/abi/runtimes/jvm_collectors.h"
#include "runtimes/jvm/hotspot/vm.h"

/* How references and headers are encoded, for those who decode them elsewhere, as BPF does. */
struct hotspot_heap {
    enum jvm_collector collector;
    uint32_t reference_bytes; /* 4 if compressed: base + (value << shift). Handles always hold 8 */
    uint32_t reference_shift;
    uint64_t reference_base;
    uint32_t class_offset, class_bytes; /* in the header; 4 bytes are compressed likewise */
    uint32_t class_drop_bits; /* compact headers: the low bits of those 4 bytes that are not it */
    uint32_t class_shift;
    uint64_t class_base;
    uint32_t array_length_offset;
};

const struct hotspot_heap *hotspot_heap(const struct hotspot *vm);
const struct zgc *hotspot_zgc(const struct hotspot *vm); /* zeroed under another collector */

enum {
    HOTSPOT_IN_PAUSE = -1, /* one that may move objects */
    HOTSPOT_NO_HEAP = -2,
};

/* Changes whenever a collection starts. Negative, it is one of the above. */
int64_t hotspot_heap_epoch(const struct hotspot *vm);

/* The object that the field or array element at `address` refers to; 0 if null or unreadable. */
uint64_t hotspot_reference_at(const struct hotspot *vm, uint64_t address);
uint64_t hotspot_reference(const struct hotspot *vm, uint64_t object, int64_t offset);

/* The object of an OopHandle. `slot` is the handle's value, as hotspot_follow() gives it. */
uint64_t hotspot_handle(const struct hotspot *vm, uint64_t slot);

/* A primitive field. */
bool hotspot_value(const struct hotspot *vm, uint64_t object, int64_t offset, void *out,
                   size_t size);

/* Its Klass, or 0. */
uint64_t hotspot_class_of(const struct hotspot *vm, uint64_t object);

struct hotspot_array {
    uint64_t elements; /* the address of the first */
    uint32_t length, element_bytes;
};

/* False if it is no array. */
bool hotspot_array(const struct hotspot *vm, uint64_t object, struct hotspot_array *array);

/* Where an element of an array of objects lies; 0 if out of range. */
uint64_t hotspot_element_address(const struct hotspot *vm, const struct hotspot_array *array,
                                 uint32_t index);

/* An element of an array of objects; 0 if null, out of range or unreadable. */
uint64_t hotspot_element(const struct hotspot *vm, const struct hotspot_array *array,
                         uint32_t index);

/* A java.lang.String as UTF-8, cut to fit. False if it is no string. Untrusted. */
bool hotspot_string(const struct hotspot *vm, uint64_t object, char *out, size_t size);
