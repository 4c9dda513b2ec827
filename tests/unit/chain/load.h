/* For tests: include it after cmocka.h. */
#pragma once

#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>

#include "chain.h"
#include "target/proc/process.h"

static inline char *chain_path(const char *file)
{
    char *test = realpath("/proc/self/exe", NULL);
    char *path = xasprintf("%s/chain/%s", dirname(test), file);

    free(test);
    return path;
}

/* Loads one build of the chain into this process, and frees `path`. */
static inline chain_function *chain_load(struct process *self, char *path)
{
    void *library = dlopen(path, RTLD_NOW);

    free(path);
    assert_non_null(library);
    process_scan_modules(self);
    return (chain_function *)dlsym(library, "chain_run");
}
