/*
 * Java objects, under any collector. An object is given by its current address, so use it at once.
 * Every function takes 0 for an object, and -1 for an offset, and then fails, so calls can be
 * chained. Check an object's class before trusting its fields. Where a wrong number would matter,
 * compare hotspot_heap_epoch() before and after, and validate with a reference path (ref_path.h).
 */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

#define HOTSPOT_STRING_CLASS "vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)]"

enum {
    HOTSPOT_IN_PAUSE = -1, /* a pause that may move objects */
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
