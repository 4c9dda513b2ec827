#include "runtimes/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtimes/jvm/agent/agent.h"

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

unsigned runtime_ids_needed(const struct runtime_options *options)
{
    if (!options->name)
        return ~0U;
    return 1U << adapter_named(options->name)->id | (unsigned)options->wants_agent << RUNTIME_usdt;
}

static bool is_wanted(const struct adapter *adapter, const struct runtime_options *options)
{
    return !options->name || strcmp(options->name, adapter->name) == 0;
}

/* Where to look for a runtime. `module` is NULL for an adapter that looks at the whole process. */
struct place {
    const struct adapter *adapter;
    const struct module *module;
};

typedef VEC(struct place) places;

static void add_libraries(const struct process *process, size_t first, places *found)
{
    for (size_t i = 0; i < ARRAY_SIZE(adapters); i++) {
        for (size_t j = first; adapters[i]->is_in && j < process->modules.count; j++) {
            const struct module *module = process->modules.items[j];

            if (!module->is_executable && !module->is_remapped)
                *vec_push(found) = (struct place){adapters[i], module};
        }
    }
}

/* In order of preference: a runtime in a library comes after any of the program itself. */
static places list_places(const struct process *process)
{
    const struct module *executable = process_executable(process);
    places found = {0};

    for (size_t i = 0; i < ARRAY_SIZE(adapters); i++) {
        if (executable || !adapters[i]->is_in)
            *vec_push(&found) = (struct place){adapters[i], adapters[i]->is_in ? executable : NULL};
    }
    add_libraries(process, 0, &found);
    return found;
}

static bool is_wanted_place(const struct place *place, const struct runtime_options *options)
{
    return is_wanted(place->adapter, options) &&
           (!options->library || (place->module && strstr(place->module->path, options->library)));
}

static void explain_absence(const struct process *process, const struct runtime_options *options,
                            struct error *error)
{
    if (options->library)
        error_set(error, STATUS_NO_RUNTIME,
                  "no %s runtime in a file of %s (pid %d) whose path has '%s'; leave out --library "
                  "to have it found",
                  options->name ?: "supported", process->command, process->pid, options->library);
    else if (options->name)
        error_set(error, STATUS_NO_RUNTIME,
                  "no %s runtime in %s (pid %d); leave out --runtime to have it detected",
                  options->name, process->command, process->pid);
    else
        error_set(
            error, STATUS_NO_RUNTIME,
            "no supported runtime in %s (pid %d); 'fiberprof --help' lists them, and any other "
            "can fire the probes of fiberprof/probes.h",
            process->command, process->pid);
    error->is_absence = true;
}

/* A process that is going loses its memory and files, and looks like anything but what it was. */
static void give_reason(const struct process *process, const struct error *reason,
                        struct error *error)
{
    if (process_is_going(process))
        error_set(error, STATUS_NO_PROCESS, "process %d ended while we attached", process->pid);
    else
        *error = *reason;
}

/* 1 if the runtime is there, 0 if not, and -1 if it is refused. */
static int try_place(struct process *process, const struct place *place,
                     const struct runtime_options *options, bool is_quick, struct runtime **out,
                     struct error *reason)
{
    const struct adapter *adapter = place->adapter;
    const struct module *module = place->module;

    if (module && !adapter->is_in(module)) {
        if (module->is_executable && adapter->explain_absence)
            adapter->explain_absence(module, reason);
        return 0;
    }
    if (module && is_quick)
        return 1;
    if (adapter->open(process, module, options, out, reason) < 0)
        return -1;
    if (*out)
        (*out)->module = module;
    return *out || (adapter->is_starting && adapter->is_starting(process, options));
}

/*
 * The adapter whose runtime is there, or NULL with a `reason`. `*out` is NULL if that runtime is
 * still starting, or if `is_quick` let it stay unopened. -1 if it is there, but refused.
 */
static int find_adapter(struct process *process, const struct runtime_options *options,
                        bool is_quick, const struct adapter **found, struct runtime **out,
                        struct error *reason)
{
    places all = list_places(process);
    bool is_refused = false;

    *found = NULL;
    *out = NULL;
    explain_absence(process, options, reason);
    vec_each (place, &all) {
        struct error later;
        int result = is_wanted_place(place, options) ? try_place(process, place, options, is_quick,
                                                                 out, is_refused ? &later : reason)
                                                     : 0;

        is_refused |= result < 0;
        if (result > 0)
            *found = place->adapter;
        /* One library that is refused does not rule out the next. */
        if (result > 0 || (result < 0 && (!place->module || place->module->is_executable)))
            break;
    }
    free(all.items);
    return is_refused && !*found ? -1 : 0;
}

int runtime_open(struct process *process, const struct runtime_options *options,
                 struct runtime **out, struct error *error)
{
    const struct adapter *adapter;
    struct error reason;

    if (find_adapter(process, options, false, &adapter, out, &reason) < 0) {
        give_reason(process, &reason, error);
        return -1;
    }
    if (!*out && options->name)
        give_reason(process, &reason, error);
    else if (!*out)
        *error = reason;
    if (*out && options->label_key && !(*out)->adapter->has_labels) {
        error_set(error, STATUS_USAGE,
                  "cannot group by label: the %s runtime has no labels; use --group-by name",
                  (*out)->adapter->name);
        runtime_close(*out);
        *out = NULL;
        return -1;
    }
    if (*out && options->wants_agent)
        *out = agent_take_over(*out, options);
    if (*out && !(*out)->has_watchpoints && process_has_lost_main_thread(process)) {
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
    const struct adapter *adapter;
    struct runtime *runtime;
    struct error reason;

    if (find_adapter(process, options, true, &adapter, &runtime, &reason) < 0 || !adapter) {
        give_reason(process, &reason, error);
        return NULL;
    }
    runtime_close(runtime);
    return adapter->name;
}

static bool is_other_runtime(const struct runtime *chosen, const struct place *place)
{
    const struct adapter *adapter = place->adapter;
    struct runtime *other = NULL;
    struct error ignored;

    if (place->module)
        return (adapter != chosen->adapter || place->module != chosen->module) &&
               adapter->is_in(place->module);
    if (strcmp(adapter->name, chosen->adapter->name) == 0)
        return false;
    adapter->open(chosen->process, NULL, &(struct runtime_options){.use = RUNTIME_NAMES}, &other,
                  &ignored);

    bool is_in_use = other && !(adapter->is_unused && adapter->is_unused(other));

    runtime_close(other);
    return is_in_use;
}

static void print_place(FILE *out, const struct place *place)
{
    fputs(place->adapter->name, out);
    if (place->module)
        fprintf(out, " in %s", basename(place->module->path));
}

/* Frees `all`. */
static void name_others(const struct runtime *runtime, places all)
{
    size_t size, count = 0;
    char *text;
    FILE *out = open_memstream(&text, &size);

    print_place(out, &(struct place){runtime->adapter, runtime->module});
    vec_each (place, &all) {
        if (is_other_runtime(runtime, place)) {
            fputs(count++ ? ", " : "; it also has ", out);
            print_place(out, place);
        }
    }
    fclose(out);
    if (count)
        notice("of the runtimes in process %d, this is %s; choose with --runtime NAME or "
               "--library FILE",
               runtime->process->pid, text);
    free(text);
    free(all.items);
}

void runtime_introduce(const struct runtime *runtime)
{
    if (runtime->newest_known)
        notice("%s %s is newer than this fiberprof knows (%s), but its layout passed every check",
               runtime->adapter->name, runtime->version, runtime->newest_known);
    name_others(runtime, list_places(runtime->process));
}

void runtime_name_others_from(const struct runtime *runtime, size_t first_module)
{
    places found = {0};

    add_libraries(runtime->process, first_module, &found);
    name_others(runtime, found);
}

bool runtime_is_build_tool(const struct process *process)
{
    const struct module *executable = process_executable(process);

    for (size_t i = 0; executable && i < ARRAY_SIZE(adapters); i++) {
        if (adapters[i]->is_build_tool && adapters[i]->is_build_tool(executable))
            return true;
    }
    return false;
}

bool runtime_is_starting(const struct process *process, const struct runtime_options *options)
{
    for (size_t i = 0; i < ARRAY_SIZE(adapters); i++) {
        const struct adapter *adapter = adapters[i];

        if (is_wanted(adapter, options) && adapter->is_starting &&
            adapter->is_starting(process, options))
            return true;
    }
    return false;
}

char *runtime_name_key(struct runtime *runtime, const struct group_key *key)
{
    if (runtime->adapter->name_key)
        return runtime->adapter->name_key(runtime, key);
    return runtime->adapter->name_address(runtime, key->address);
}

void runtime_close(struct runtime *runtime)
{
    if (!runtime)
        return;
    free(runtime->sites.items);
    runtime->adapter->close(runtime);
}
