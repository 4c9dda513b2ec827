/* Finds out which runtime a process has, by trying each adapter. */
#pragma once

#include "runtimes/runtime.h"

/* NULL if no adapter has that name. */
const struct adapter *adapter_named(const char *name);

/* Unless the result is OPEN_DONE, *out is NULL and `error` says why. */
enum open_result runtime_open(struct process *process, const struct runtime_options *options,
                              struct runtime **out, struct error *error);

/* The name of the adapter that runtime_open() would use, found more quickly; or NULL, and why. */
const char *runtime_detect(struct process *process, const struct runtime_options *options,
                           struct error *error);

/* Prints a notice for an untried release, and one if the process has further runtimes. */
void runtime_introduce(const struct runtime *runtime);

/* The second notice alone, for the libraries that were loaded from `first_module` on. */
void runtime_name_others_from(const struct runtime *runtime, size_t first_module);

/* Is the program a part of a runtime's toolchain, such as its compiler? */
bool runtime_is_build_tool(const struct process *process);
