/* The table of start functions that only call a closure, as that of sync.WaitGroup.Go does. */
#pragma once

#include "bpf/abi/runtimes/go.h"
#include "runtimes/go/files.h"
#include "target/proc/process.h"

/* Enters the file's wrappers, and its table of functions. What does not fit keeps its own name. */
void go_wrappers_add(const struct go_file *file, struct go_config *config);

/* NULL if the function at this address in the process is none. */
const struct go_wrapper *go_wrappers_find(const struct go_config *config, uint64_t entry);

/* BPF cannot fault pages in, so this reads the tables of functions once. False if it could not. */
bool go_wrappers_page_in(const struct process *process, const struct go_config *config);
