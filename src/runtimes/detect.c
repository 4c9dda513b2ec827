#include "runtimes/detect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtimes/go/build_info.h"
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

static bool is_wanted(const struct place *place, const struct runtime_options *options)
{
    return (!options->name || strcmp(options->name, place->adapter->name) == 0) &&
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

/* An exiting process loses its memory and files, so any other reason would mislead. */
static void blame_exit(const struct process *process, struct error *error)
{
    if (process_is_exiting(process))
        error_set(error, STATUS_NO_PROCESS, "process %d ended while we attached", process->pid);
}

/* With `out` NULL, is_in() is proof enough where the adapter has it. */
static enum open_result try_place(struct process *process, const struct place *place,
                                  const struct runtime_options *options, struct runtime **out,
                                  struct error *reason)
{
    struct runtime *runtime = NULL;

    if (!is_wanted(place, options) ||
        (place->module && !place->adapter->is_in(place->module, reason)))
        return OPEN_ABSENT;
    if (place->module && !out)
        return OPEN_DONE;

    enum open_result result =
        runtime_open_as(place->adapter, process, place->module, options, out ?: &runtime, reason);
    runtime_close(runtime);
    return result;
}

/* Sets `*found` to the adapter whose runtime is there or starting. Otherwise `reason` tells of the
 * first refusal, or of what is absent. */
static enum open_result find_adapter(struct process *process, const struct runtime_options *options,
                                     const struct adapter **found, struct runtime **out,
                                     struct error *reason)
{
    AUTO_FREE places all = list_places(process);
    enum open_result result = OPEN_ABSENT;

    explain_absence(process, options, reason);
    vec_each (place, &all) {
        struct error later;
        enum open_result tried =
            try_place(process, place, options, out, result == OPEN_REFUSED ? &later : reason);

        if (tried == OPEN_ABSENT)
            continue;
        result = tried;
        if (result != OPEN_REFUSED)
            *found = place->adapter;
        /* One library that is refused does not rule out the next. */
        if (result != OPEN_REFUSED || !place->module || place->module->is_executable)
            break;
    }
    return result;
}

enum open_result runtime_open(struct process *process, const struct runtime_options *options,
                              struct runtime **out, struct error *error)
{
    const struct adapter *adapter;
    struct runtime *runtime = NULL;
    struct error reason;
    enum open_result result = find_adapter(process, options, &adapter, &runtime, &reason);

    *out = NULL;
    if (!runtime) {
        *error = reason;
        if (result == OPEN_REFUSED || options->name)
            blame_exit(process, error);
        return result;
    }
    if (options->label_key && !(runtime->abilities & SHOWS_LABELS)) {
        error_set(error, STATUS_USAGE,
                  "cannot group by label: the %s runtime has no labels; use --group-by name",
                  runtime->adapter->name);
        runtime_close(runtime);
        return OPEN_REFUSED;
    }
    if (options->wants_agent)
        runtime = agent_take_over(runtime, options);
    if (!runtime->watchpoints && process_has_lost_main_thread(process)) {
        runtime->sites.count = 0;
        error_set(&runtime->why_no_sites, STATUS_NO_RUNTIME,
                  "cannot probe %s: its main thread has exited, and the kernel places probes "
                  "through that thread; have it wait instead, or use -- CMD with --mode exact",
                  process->command);
    }
    *out = runtime;
    return OPEN_DONE;
}

const char *runtime_detect(struct process *process, const struct runtime_options *options,
                           struct error *error)
{
    const struct adapter *adapter = NULL;
    struct error reason;

    find_adapter(process, options, &adapter, NULL, &reason);
    if (adapter)
        return adapter->name;
    *error = reason;
    blame_exit(process, error);
    return NULL;
}

static bool is_other_runtime(const struct runtime *chosen, const struct place *place)
{
    const struct adapter *adapter = place->adapter;
    struct runtime *other;
    struct error ignored;

    if (place->module)
        return (adapter != chosen->adapter || place->module != chosen->module) &&
               adapter->is_in(place->module, NULL);
    if (strcmp(adapter->name, chosen->adapter->name) == 0)
        return false;
    runtime_open_as(adapter, chosen->process, NULL, &(struct runtime_options){.use = RUNTIME_NAMES},
                    &other, &ignored);

    bool is_in_use = other && !(other->watchpoints && other->watchpoints->is_unused(other));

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
    size_t count = 0;
    struct memstream stream;
    FILE *out = memstream_open(&stream);

    print_place(out, &(struct place){runtime->adapter, runtime->module});
    vec_each (place, &all) {
        if (is_other_runtime(runtime, place)) {
            fputs(count++ ? ", " : "; it also has ", out);
            print_place(out, place);
        }
    }
    AUTO_FREE char *text = memstream_close(&stream);
    if (count)
        notice("of the runtimes in process %d, this is %s; choose with --runtime NAME or "
               "--library FILE",
               runtime->process->pid, text);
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

    return executable && go_is_build_tool(executable);
}
