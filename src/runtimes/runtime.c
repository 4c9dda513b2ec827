#include "runtimes/runtime.h"

#include <stdlib.h>
#include <string.h>

static const struct adapter *const adapters[] = {
#define X(name) &name##_adapter,
    RUNTIMES(X)
#undef X
};

const struct adapter *adapter_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(adapters); i++) {
        if (strcmp(adapters[i]->name, name) == 0)
            return adapters[i];
    }
    return NULL;
}

static void explain_absence(const struct process *process, const struct runtime_options *options,
                            struct error *error)
{
    if (options->name)
        error_set(error, STATUS_NO_RUNTIME,
                  "no %s runtime in %s (pid %d); leave out --runtime to have it detected",
                  options->name, process->command, process->pid);
    else
        error_set(
            error, STATUS_NO_RUNTIME,
            "no supported runtime in %s (pid %d); 'fiberprof --help' lists them, and any other "
            "can fire the probes of fiberprof/probes.h",
            process->command, process->pid);
}

int runtime_open(struct process *process, const struct runtime_options *options,
                 struct runtime **out, struct error *error)
{
    struct error reason;

    *out = NULL;
    explain_absence(process, options, &reason);
    for (size_t i = 0; i < ARRAY_SIZE(adapters) && !*out; i++) {
        if (options->name && strcmp(options->name, adapters[i]->name) != 0)
            continue;
        if (adapters[i]->open(process, options, out, &reason) < 0) {
            *error = reason;
            return -1;
        }
    }
    if (!*out)
        *error = reason;
    if (*out && options->label_key && !(*out)->adapter->has_labels) {
        error_set(error, STATUS_USAGE,
                  "cannot group by label: the %s runtime has no labels; use --group-by name",
                  (*out)->adapter->name);
        runtime_close(*out);
        *out = NULL;
        return -1;
    }
    if (*out && process_has_lost_main_thread(process)) {
        (*out)->sites.count = 0;
        error_set(&(*out)->why_no_sites, STATUS_NO_RUNTIME,
                  "cannot probe %s: its main thread has exited, and the kernel places probes "
                  "through that thread; have it wait instead, or use -- CMD with --mode exact",
                  process->command);
    }
    return 0;
}

const char *runtime_detect(struct process *process, const struct runtime_options *options,
                           struct error *error)
{
    struct error reason;

    explain_absence(process, options, &reason);
    for (size_t i = 0; i < ARRAY_SIZE(adapters); i++) {
        const struct adapter *adapter = adapters[i];
        struct runtime *runtime = NULL;

        if (options->name && strcmp(options->name, adapter->name) != 0)
            continue;
        if (!adapter->is_in && adapter->open(process, options, &runtime, &reason) < 0)
            break;
        bool is_there = adapter->is_in ? adapter->is_in(process) : runtime != NULL;
        runtime_close(runtime);
        if (is_there)
            return adapter->name;
    }
    *error = reason;
    return NULL;
}

void runtime_close(struct runtime *runtime)
{
    if (!runtime)
        return;
    free(runtime->sites.items);
    runtime->adapter->close(runtime);
}
