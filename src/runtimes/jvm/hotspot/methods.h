/* Java methods' names and source lines. */
#pragma once

#include "runtimes/jvm/hotspot/stream.h"
#include "runtimes/jvm/hotspot/vm.h"

/* Strings are untrusted, and last as long as the table. Equal strings have equal pointers. */
struct hotspot_method {
    uint64_t address; /* of the Method */
    const char *name; /* "java.lang.Thread.run" */
    const char *file; /* "Thread.java"; NULL if unknown */
    uint64_t bytecodes;
    uint32_t bytecode_count;
    struct hotspot_stream lines;
};

#define HOTSPOT_METHODS_CACHE_BITS 12

/* Zeroed but for `vm`, it is ready for use. */
struct hotspot_methods {
    const struct hotspot *vm;
    struct intern strings;
    struct hotspot_method cache[1 << HOTSPOT_METHODS_CACHE_BITS];
};

void hotspot_methods_close(struct hotspot_methods *methods);

/* NULL if there is no Method at `address`. The result lasts until the next call. */
const struct hotspot_method *hotspot_methods_find(struct hotspot_methods *methods,
                                                  uint64_t address);

/* Call it when classes may have been unloaded, since other methods then take their addresses. */
void hotspot_methods_forget(struct hotspot_methods *methods);

/* The table's own copy of a string; NULL if it is full. */
const char *hotspot_methods_keep(struct hotspot_methods *methods, const char *text);

/* The line of the bytecode at index `wanted`; 0 if unknown. */
int hotspot_method_line(const struct hotspot_method *method, int64_t wanted);

/* Where a class's only method of that name starts, as "File.java:41": the caller's to free. NULL if
 * it declares none or several, or has no line numbers. */
char *hotspot_method_location(const struct hotspot *vm, uint64_t klass, const char *name);

/* Addresses of Methods. Release it with free(list.items). */
typedef VEC(uint64_t) hotspot_method_list;

/* Appends those that the class declares. */
void hotspot_class_methods(const struct hotspot *vm, uint64_t klass, hotspot_method_list *list);

/* Whether it declares one of that name, whose descriptor starts with `descriptor`. */
bool hotspot_has_method(const struct hotspot *vm, uint64_t klass, const char *name,
                        const char *descriptor);
