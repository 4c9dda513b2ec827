/* Unmodified Go code. The layout is read from its files, as the runtime may not have started. */
#include <stdio.h>
#include <string.h>

#include "runtimes/go/build_info.h"
#include "runtimes/go/counters.h"
#include "runtimes/go/gc_stats.h"
#include "runtimes/go/globals.h"
#include "runtimes/go/goroutines.h"
#include "runtimes/go/names.h"
#include "runtimes/go/sites.h"
#include "runtimes/go/survey.h"
#include "runtimes/go/threads.h"
#include "runtimes/go/types.h"
#include "runtimes/go/unwind.h"
#include "runtimes/go/wrappers.h"
#include "runtimes/runtime.h"

#define OLDEST_MINOR 18
#define NEWEST_MINOR 27
#define NEWEST_RELEASE "1.27"
#define FIRST_MINOR_WITH_LABEL_SLICE 24
#define UNKNOWN_LABELS "pprof.labelMap is no list or map of strings"

struct go_runtime {
    struct runtime runtime;
    struct runtime_options options;
    struct go_files files;
    struct go_gc_stats gc_stats;
    const struct go_file *file; /* of runtime.module */
    bool is_paged_in;
    go_wait_reasons wait_words;
    struct go_counters counters;
};

static void go_close(struct runtime *runtime)
{
    go_files_close(&((struct go_runtime *)runtime)->files);
}

static int read_version(const struct module *module, struct go_version *version,
                        struct error *error)
{
    if (!go_build_info_version(module->elf, version) || version->minor < OLDEST_MINOR)
        return fail(error, STATUS_NO_RUNTIME,
                    "cannot profile %s: its Go version is older than 1.%d or was removed; "
                    "rebuild it with Go 1.%d or later",
                    module->path, OLDEST_MINOR, OLDEST_MINOR);
    return 0;
}

static int set_label_key(struct go_config *config, const char *key, struct error *error)
{
    if (!key)
        return 0;

    size_t length = strlen(key);

    if (length == 0 || length > sizeof config->label_key)
        return fail(error, STATUS_USAGE, "cannot group by that label: give a key of 1 to %zu bytes",
                    sizeof config->label_key);
    config->label_key_length = length;
    memcpy(config->label_key, key, length);
    return 0;
}

static int discover(struct go_runtime *go, int minor, struct error *error)
{
    struct go_config *config = &go->runtime.config.go;

    config->labels_form = minor >= FIRST_MINOR_WITH_LABEL_SLICE ? GO_LABELS_SLICE : GO_LABELS_MAP;
    go->file = go_files_add(&go->files, go->runtime.module, error);
    if (!go->file || go_types_find_offsets(&go->file->data, config, error) < 0 ||
        go_globals_find(&go->file->data, minor, go->runtime.module->bias, config, go->wait_words,
                        error) < 0)
        return -1;
    if (config->labels_form == GO_LABELS_UNKNOWN && config->label_key_length)
        return fail(error, STATUS_NO_RUNTIME, UNKNOWN_LABELS);
    if (config->labels_form == GO_LABELS_UNKNOWN)
        go->runtime.stack_traits.caveat = "Labels are left out: " UNKNOWN_LABELS ".";
    for (size_t i = 0; i < GO_WAIT_REASONS; i++)
        go->runtime.wait_words[i] = go->wait_words[i][0] ? go->wait_words[i] : NULL;
    if (go->options.use == RUNTIME_MEASURES && go_sched_find(go->file, config, &go->counters.sched))
        go->runtime.abilities |= SHOWS_QUEUES;
    if (!config->g_wait_stamp)
        go->runtime.abilities &= ~SHOWS_TIMED_WAITS;
    go_image_drop_relocations(go->file->data.image);
    return 0;
}

static const char *remedy(const struct go_runtime *go, const char *for_known_release)
{
    return go->runtime.newest_known ? "upgrade fiberprof, or rebuild it with Go " NEWEST_RELEASE
                                    : for_known_release;
}

/* A plugin calls its own copy of the runtime's functions, so it has sites of its own. */
static void take_in(struct go_runtime *go, const struct module *module)
{
    struct runtime *runtime = &go->runtime;
    struct error cause;
    const struct go_file *file = go_files_add(&go->files, module, &cause);

    if (file && go->options.use != RUNTIME_NAMES)
        go_wrappers_add(file, &runtime->config.go);
    if (file && go->options.use == RUNTIME_MEASURES)
        go_counters_add_file(&go->counters, file);
    go->is_paged_in = false;
    if (runtime->why_no_sites.status ||
        (file && go_sites_find(file, &go->options, runtime, &cause) == 0))
        return;
    error_set(&runtime->why_no_sites, STATUS_NO_RUNTIME, "cannot probe Go %s in %s: %s; %s",
              runtime->version, module->path, cause.message,
              remedy(go, "rebuild it with a stock Go toolchain and -pgo=off"));
}

static bool is_plugin(const struct module *module)
{
    return !module->is_executable && go_build_info_is_plugin(module->elf);
}

static int go_add_module(struct runtime *runtime, const struct module *module, struct error *error)
{
    (void)error;
    if (is_plugin(module))
        take_in((struct go_runtime *)runtime, module);
    return 0;
}

static bool go_refresh(struct runtime *runtime)
{
    struct go_runtime *go = (struct go_runtime *)runtime;

    if (!go->is_paged_in)
        go->is_paged_in = go_wrappers_page_in(runtime->process, &runtime->config.go);
    return false;
}

static void go_read_counters(struct runtime *runtime, bool is_last,
                             struct scheduler_counters *counters)
{
    struct go_runtime *go = (struct go_runtime *)runtime;

    (void)is_last;
    go_counters_read(&go->counters, runtime->process, &runtime->config.go, counters);
}

static bool go_is_in(const struct module *module, struct error *why)
{
    (void)why;
    return go_build_info_present(module->elf) && !is_plugin(module);
}

static enum open_result go_open(struct runtime *runtime, const struct runtime_options *options,
                                struct error *error)
{
    struct go_runtime *go = (struct go_runtime *)runtime;
    struct go_version version;
    struct error cause;

    runtime->abilities = SHOWS_CURRENT_FIBER | SHOWS_FIBER_LIST | SHOWS_LABELS | GO_PROBE_ABILITIES;
    go->options = *options;
    if (read_version(runtime->module, &version, error) < 0 ||
        set_label_key(&runtime->config.go, options->label_key, error) < 0)
        return OPEN_REFUSED;
    if (version.minor > NEWEST_MINOR)
        runtime->newest_known = NEWEST_RELEASE;
    if (discover(go, version.minor, &cause) < 0)
        return fail(error, STATUS_NO_RUNTIME, "cannot verify the layout of Go %s in %s: %s; %s",
                    version.text, runtime->module->path, cause.message,
                    remedy(go, "rebuild it with a stock Go toolchain and no obfuscation"));
    snprintf(runtime->version, sizeof runtime->version, "%s", version.text);
    take_in(go, runtime->module);
    vec_each (module, &runtime->process->modules)
        if (is_plugin(*module))
            take_in(go, *module);
    /* Samples need only the layout, so they still work where the sites cannot all be found. */
    if (runtime->why_no_sites.status) {
        runtime->sites.count = 0;
        runtime->abilities &= ~GO_PROBE_ABILITIES;
    }
    if (options->use == RUNTIME_MEASURES) {
        go_gc_stats_find(go->file, version.minor, &go->gc_stats);
        go_refresh(runtime);
    }
    return OPEN_DONE;
}

/* A plugin's first goroutine can be met before the plugin has been noticed. */
static void find_code(struct go_runtime *go, uint64_t address)
{
    struct process *process = go->runtime.process;
    struct error ignored;

    if (go->options.use != RUNTIME_MEASURES || address == GO_START_FOR_C ||
        go_files_entry_of(&go->files, address))
        return;
    if (!process_module_at(process, address))
        process_scan_modules(process);

    const struct module *module = process_module_at(process, address);

    if (module && is_plugin(module))
        go_files_add(&go->files, module, &ignored);
}

static char *go_name_group(struct runtime *runtime, const struct group_key *key, char **location)
{
    struct go_runtime *go = (struct go_runtime *)runtime;

    find_code(go, key->address);
    return go_names_start(&go->files, key->address, location);
}

static bool go_read_gc(struct runtime *runtime, struct gc_counters *counters)
{
    return go_gc_stats_read(&((struct go_runtime *)runtime)->gc_stats, runtime->process, counters);
}

static size_t go_locate(struct runtime *runtime, uint64_t address, struct code_location *frames,
                        size_t capacity)
{
    return go_names_locate(&((struct go_runtime *)runtime)->files, address, frames, capacity);
}

static bool go_read_phase(struct runtime *runtime, uint64_t id, uint64_t g, enum phase *phase)
{
    const struct go_config *config = &runtime->config.go;
    uint64_t goid;
    uint32_t status;

    if (!process_read(runtime->process, g + config->g_atomicstatus, &status, sizeof status) ||
        !process_read(runtime->process, g + config->g_goid, &goid, sizeof goid))
        return false;
    status &= ~GO_SCAN_BIT;
    /* A g is never freed, only used again. */
    if (goid != id || status == GO_DEAD || status == GO_DEAD_EXTRA)
        *phase = PHASE_NONE;
    else if (status == GO_RUNNABLE)
        *phase = PHASE_QUEUED;
    else
        *phase = status == GO_RUNNING || status == GO_COPYSTACK ? PHASE_CPU : PHASE_OTHER;
    return true;
}

static struct unwind_result go_unwind_stack(struct runtime *runtime,
                                            const struct captured_stack *stack, uint64_t *addresses,
                                            size_t capacity)
{
    return go_unwind(&((struct go_runtime *)runtime)->files, stack, addresses, capacity);
}

static int go_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    struct go_runtime *go = (struct go_runtime *)runtime;
    struct go_view view = {
        .process = runtime->process,
        .files = &go->files,
        .file = go->file,
        .config = &runtime->config.go,
        .reasons = go->wait_words,
    };
    struct error cause;

    go_image_load_relocations(go->file->data.image);
    int result = go_types_find_layout(&go->file->data, &view.layout, &cause);
    go_image_drop_relocations(go->file->data.image);
    if (result < 0)
        return fail(error, STATUS_NO_RUNTIME, "cannot list the goroutines of %s: %s; %s",
                    go->runtime.module->path, cause.message,
                    remedy(go, "rebuild it with a stock Go toolchain"));
    go_threads_list(&view, listing);
    if (!go_goroutines_list(&view, listing))
        return fail(error, STATUS_FAILED,
                    "cannot list the goroutines of %s: runtime.allgs is unreadable or damaged; if "
                    "the process was starting or ending, try again",
                    go->runtime.module->path);
    return 0;
}

const struct adapter go_adapter = {
    .name = "go",
    .id = RUNTIME_go,
    .advice = &go_advice,
    .size = sizeof(struct go_runtime),
    .is_in = go_is_in,
    .open = go_open,
    .close = go_close,
    .add_module = go_add_module,
    .refresh = go_refresh,
    .read_counters = go_read_counters,
    .name_group = go_name_group,
    .read_phase = go_read_phase,
    .list = go_list,
    .survey = go_survey,
    .unwind = go_unwind_stack,
    .locate = go_locate,
    .read_gc = go_read_gc,
};
