/* Names for types of task: by their async function as far as the file allows. */
#pragma once

#include "runtimes/tokio/types.h"
#include "target/proc/process.h"

/* Before the name of each group of the blocking pool. */
#define TOKIO_BLOCKING_PREFIX "spawn_blocking "

struct tokio_names;

/* Does the slow part of naming up front, before any probe is on. */
struct tokio_names *tokio_names_open(const struct tokio_program *program,
                                     const struct process *process, const struct module *module);
void tokio_names_close(struct tokio_names *names);

/* As an adapter's name_group(), by the vtable of a task or of a boxed future, in the file. A guess
 * ends in a question mark. */
char *tokio_names_name(struct tokio_names *names, uint64_t vtable, char **location);
