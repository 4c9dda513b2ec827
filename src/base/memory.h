/* Allocation that ends the program when memory runs out, and growable arrays. */
#pragma once

#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* A zeroed VEC is empty. Release it with free(vec.items). */
#define VEC(type) NAMED_VEC(, type)
#define NAMED_VEC(tag, type) \
    struct tag {             \
        type *items;         \
        size_t count;        \
        size_t capacity;     \
    }

/* For a local VEC, or a pointer from malloc: frees the memory as the variable goes out of scope. */
#define AUTO_FREE __attribute__((cleanup(free_pointer_at)))

static inline void free_pointer_at(void *variable)
{
    free(*(void *__attribute__((may_alias)) *)variable);
}

/* Appends a zeroed item and yields its address, which holds until the next push. */
#define vec_push(vec)                                                                             \
    ((vec)->items = vec_grow((vec)->items, (vec)->count, &(vec)->capacity, sizeof *(vec)->items), \
     &(vec)->items[(vec)->count++])

#define vec_each(item, vec)                              \
    for (__typeof__(&*(vec)->items) item = (vec)->items; \
         item && item < (vec)->items + (vec)->count; item++)

void *vec_grow(void *items, size_t count, size_t *capacity, size_t item_size)
    __attribute__((returns_nonnull));
