/* A run of look-ups in a JVM that is checked once, at its end. */
#pragma once

#include "runtimes/jvm/hotspot/classes.h"

struct search {
    const struct hotspot *vm;
    const char *lacking; /* the name of the first thing that was not found, or NULL */
};

/* Returns `value`, which is negative if `name` was not found. */
static inline uint64_t need(struct search *search, int64_t value, const char *name)
{
    if (value < 0 && !search->lacking)
        search->lacking = name;
    return value;
}

static inline uint32_t need_field(struct search *search, uint64_t klass, const char *name,
                                  const char *type)
{
    return need(search, hotspot_field_offset(search->vm, klass, name, type), name);
}

/* From the loader of the class `neighbour`, or from any if that is 0. */
static inline uint64_t need_class(struct search *search, uint64_t neighbour, const char *name)
{
    uint64_t klass = neighbour ? hotspot_find_class_beside(search->vm, neighbour, name)
                               : hotspot_find_class(search->vm, name);

    need(search, klass ? 0 : -1, name);
    return klass;
}
