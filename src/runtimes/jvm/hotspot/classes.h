/* Loaded classes and their fields. A class is the address of its Klass, which never moves. Every
 * function takes 0 for a class, and then fails. Names are untrusted. */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

#define HOTSPOT_NAME_BYTES 512

/* The first class of a name like "java/lang/Thread", from any loader; or 0. It takes some 3 µs for
 * each class that is loaded, so keep what you find. */
uint64_t hotspot_find_class(const struct hotspot *vm, const char *name);

/* Likewise, from the loader of another class. */
uint64_t hotspot_find_class_beside(const struct hotspot *vm, uint64_t neighbour, const char *name);

/* With slashes, and cut to fit. A hidden class, such as a lambda's, ends in "+0x" and an address.
 */
bool hotspot_class_name(const struct hotspot *vm, uint64_t klass, char *out, size_t size);

/* Turns such a name into Java's own form, less any address, which differs from run to run. */
void hotspot_tidy_name(char *name);

uint64_t hotspot_superclass(const struct hotspot *vm, uint64_t klass);

/* Whether it is `ancestor` or extends it. Interfaces do not count. */
bool hotspot_class_extends(const struct hotspot *vm, uint64_t klass, uint64_t ancestor);

/* The text of the Symbol at `index` in a constant pool, cut to fit. */
bool hotspot_pool_text(const struct hotspot *vm, uint64_t pool, uint32_t index,
                       char out[HOTSPOT_NAME_BYTES]);

/*
 * The offset of an instance field, declared in the class or inherited; or -1. The field's
 * descriptor must start with `type`: "J" is a long, "L" any object, "[" any array, "" anything.
 */
int64_t hotspot_field_offset(const struct hotspot *vm, uint64_t klass, const char *name,
                             const char *type);

/* Where a static field is now, or 0. It lies in the heap, so it moves with each collection. */
uint64_t hotspot_static_address(const struct hotspot *vm, uint64_t klass, const char *name,
                                const char *type);

/* Reads a primitive static field. */
bool hotspot_static_value(const struct hotspot *vm, uint64_t klass, const char *name,
                          const char *type, void *out, size_t size);

bool hotspot_has_static(const struct hotspot *vm, uint64_t klass, const char *name,
                        const char *type);
