/* The distinct stacks of scopes that have been seen, numbered from 0, with their names. */
#pragma once

#include <sys/types.h>

#include "base/intern.h"

#define FIBERPROF_NO_SCOPES
#include "fiberprof/scope.h"

#define SCOPE_PATHS_MAX 100000
#define SCOPE_NAMES_MAX 20000
#define SCOPE_NAME_BYTES 256

/* A stack as the program wrote it: names are addresses. Only `depth` of them count. */
struct scope_words {
    uint64_t label;
    pid_t tid;      /* in our namespace; 0 if unknown, or it is not a thread's */
    uint32_t depth; /* one more than fits, if it is too deep */
    uint64_t names[FIBERPROF_SCOPE_DEPTH_ + 1];
};

/* Its strings are untrusted. */
struct scope_path {
    pid_t tid;
    const char *label; /* the name of its isolate, say; NULL if it has none */
    size_t depth;      /* 0 if all its names were withdrawn */
    const char *names[FIBERPROF_SCOPE_DEPTH_ + 1]; /* the outermost first */
};

struct scope_name {
    char *text;
    /* Optional. The program sets it when it finds that the name was open while other work ran. */
    const volatile uint8_t *is_withdrawn;
};

/* Fills `text`, which has SCOPE_NAME_BYTES. False if there is no string at that address. */
typedef bool scope_name_reader(void *context, uint64_t address, char *text,
                               const volatile uint8_t **is_withdrawn);

/* Set `read_name` and `context`, and zero the rest. */
struct scope_paths {
    scope_name_reader *read_name;
    void *context;
    struct intern paths, addresses;
    VEC(struct scope_name) names;
};

/* Reads names when it first meets them. With no room left, the path is "(other)". */
uint32_t scope_paths_add(struct scope_paths *paths, const struct scope_words *words);

/* Leaves out the names that have been withdrawn by now. */
void scope_paths_get(const struct scope_paths *paths, uint32_t id, struct scope_path *path);

void scope_paths_free(struct scope_paths *paths);
