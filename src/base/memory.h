/* Allocation that ends the program when memory runs out, and growable arrays. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* A stream that builds a string. memstream_close() returns that string, for the caller to free. */
struct memstream {
    FILE *out;
    char *text;
    size_t size;
};

FILE *memstream_open(struct memstream *stream);
char *memstream_close(struct memstream *stream);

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

/* The address of item `index`, which is appended if `index` is the count. */
#define vec_at(vec, index) ((index) < (vec)->count ? &(vec)->items[index] : vec_push(vec))

/* Keeps the items for which `condition` holds, in their order. */
#define vec_retain(item, vec, condition)       \
    do {                                       \
        size_t kept_ = 0;                      \
        vec_each (item, vec)                   \
            if (condition)                     \
                (vec)->items[kept_++] = *item; \
        (vec)->count = kept_;                  \
    } while (0)

/* qsort() must not be given the NULL of an empty VEC. */
#define vec_sort(vec, compare) \
    ((vec)->count ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)

void *vec_grow(void *items, size_t count, size_t *capacity, size_t item_size)
    __attribute__((returns_nonnull));
