/* The code that the kernel maps into every process, as a module like any other. */
#pragma once

#include "target/proc/process.h"

/* NULL if the process has none, or has ended. Free it with module_free(). */
struct module *vdso_open(const struct process *process);

/* The vDSO, which may be NULL, if `address` lies in it; else what process_module_at() gives. */
const struct module *vdso_or_module_at(const struct module *vdso, const struct process *process,
                                       uint64_t address);
