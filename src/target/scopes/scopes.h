/*
 * The stacks of named scopes that a process keeps (see fiberprof/scope.h). They are mapped
 * read-only, so reading one makes no system call. One thread may use a `struct scopes` at a time.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "target/proc/process.h"
#include "target/scopes/scope_paths.h"

enum scope_outcome {
    SCOPE_NONE, /* no scope is open, or the stack's owner has ended */
    SCOPE_OPEN, /* `path` is set */
    SCOPE_TORN, /* it changed while it was read */
};

struct scope_reading {
    enum scope_outcome outcome;
    bool has_changed; /* since this stack was last read */
    uint32_t path;    /* for scopes_path */
};

/* What the program itself has counted since it started. */
struct scope_errors {
    uint64_t too_deep, strays, unplaced, withdrawn;
    char first_withdrawn[SCOPE_NAME_BYTES];
};

struct scopes;

/* Succeeds also for a process that has no scopes yet. */
struct scopes *scopes_open(pid_t pid, struct error *error);
void scopes_close(struct scopes *scopes);

/* Looks at the process's mappings and threads again. Fails if it has scopes that we may not read.
 */
int scopes_refresh(struct scopes *scopes, struct error *error);

/* Whether any scopes have been found so far. */
bool scopes_exist(const struct scopes *scopes);

/* It lasts until the next scopes_refresh. */
const struct process *scopes_process(const struct scopes *scopes);

/* Takes in stacks that are new, and returns how many there are. Their numbers never change. */
size_t scopes_count_stacks(struct scopes *scopes);

struct scope_reading scopes_read_stack(struct scopes *scopes, size_t index);

/* One load: whether scopes_read_stack would find a change. */
bool scopes_has_changed(const struct scopes *scopes, size_t index);

/* The strings last until scopes_close. */
void scopes_path(const struct scopes *scopes, uint32_t id, struct scope_path *path);

struct scope_errors scopes_errors(const struct scopes *scopes);
