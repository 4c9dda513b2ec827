/* Unmodified Dart programs, compiled ahead of time or not. The fibers are the isolates. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "runtimes/dart/isolates.h"
#include "runtimes/dart/layout.h"
#include "runtimes/dart/sites.h"
#include "runtimes/group_name.h"
#include "runtimes/runtime.h"
#include "target/proc/procfs.h"

#define NEWEST_KNOWN "3.12"
#define FIRST_UNTRIED "3.13"
#define REMEDY "use a stock Dart SDK 3.11 or " NEWEST_KNOWN ", or upgrade fiberprof"
#define COMMAND_LINE_BYTES_MAX 16384

struct dart_runtime {
    struct runtime runtime;
    struct dart_lists lists;
};

static bool dart_is_in(const struct module *module, struct error *why)
{
    uint64_t address;

    (void)why;
    return elf_file_symbol(module->elf, "Dart_EnterIsolate", &address);
}

/* Goes by the command line, since a process that has just started has not made the map yet. */
static bool writes_perf_map(const struct process *process)
{
    static const char flag[] = "--generate-perf-events-symbols";
    char path[32], line[COMMAND_LINE_BYTES_MAX];

    snprintf(path, sizeof path, "/proc/%d/cmdline", process->pid);
    ssize_t length = procfs_read(AT_FDCWD, path, line, sizeof line);
    for (ssize_t i = 0; i < length; i++) {
        if (line[i] == '_')
            line[i] = '-';
    }
    return length > 0 && memmem(line, length, flag, strlen(flag));
}

static enum open_result dart_open(struct runtime *runtime, const struct runtime_options *options,
                                  struct error *error)
{
    const struct module *vm = runtime->module;
    struct dart_config *config = &runtime->config.dart;
    struct error cause;

    ((struct dart_runtime *)runtime)->lists = (struct dart_lists){.runtime = runtime, .vm = vm};
    runtime->abilities = SHOWS_CURRENT_FIBER | SHOWS_LABELS;
    runtime->wait_words[DART_WAIT_MESSAGE] = "message";
    dart_layout_version(vm->elf, runtime->version, sizeof runtime->version);
    const char *version = runtime->version[0] ? runtime->version : "of an unknown version";

    if (!vm->is_executable)
        return fail(
            error, STATUS_NO_RUNTIME,
            "cannot measure the Dart VM (%s) in %s: it is in a library, where its thread-local "
            "variables cannot be followed; link the VM into the program, as `dart compile exe` "
            "does",
            version, vm->path);
    if (dart_layout_find(vm->elf, config, &cause) < 0)
        return fail(error, STATUS_NO_RUNTIME,
                    "cannot verify the layout of the Dart VM (%s) in %s: %s; " REMEDY, version,
                    vm->path, cause.message);

    uint64_t make_active = dart_layout_find_tags(vm->elf, config);
    config->groups_by_tag = options->label_key != NULL;
    if (config->groups_by_tag && !make_active)
        return fail(error, STATUS_NO_RUNTIME,
                    "cannot group by label: the UserTags of Dart %s in %s have an unfamiliar "
                    "layout; "
                    "use --group-by name, or " REMEDY,
                    runtime->version, vm->path);

    if (dart_sites_find(config->groups_by_tag ? make_active : 0, runtime, &cause) < 0) {
        runtime->sites.count = 0;
        error_set(&runtime->why_no_sites, STATUS_NO_RUNTIME,
                  "cannot probe Dart %s in %s: %s; " REMEDY, runtime->version, vm->path,
                  cause.message);
    } else if (!runtime->remark && strverscmp(runtime->version, FIRST_UNTRIED) >= 0) {
        runtime->newest_known = NEWEST_KNOWN;
    }
    if (!dart_layout_is_precompiled(vm->elf) && !writes_perf_map(runtime->process))
        runtime->why_no_frames =
            "Dart functions will have no names, because the JIT compiler writes no perf map; "
            "start it as `dart --generate-perf-events-symbols run ...`, or use `dart compile exe`";
    return OPEN_DONE;
}

/* Only for dumps. BPF copies a name at once, because it is freed with its isolate. */
static char *dart_name_group(struct runtime *runtime, const struct group_key *key, char **location)
{
    char name[GIVEN_NAME_BYTES];

    (void)location;
    if (!process_read_string(runtime->process, key->address, name, sizeof name))
        return NULL;
    return group_name_fold(name);
}

static bool dart_read_phase(struct runtime *runtime, uint64_t id, uint64_t ref, enum phase *phase)
{
    return dart_isolates_phase(&((struct dart_runtime *)runtime)->lists, id, ref, phase);
}

static int dart_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    if (dart_isolates_list(&((struct dart_runtime *)runtime)->lists, listing))
        return 0;
    return fail(error, STATUS_FAILED,
                "cannot list the isolates of %s: the VM's list of them was not found; if the "
                "process was starting or ending, try again, and otherwise " REMEDY,
                runtime->process->command);
}

const struct adapter dart_adapter = {
    .name = "dart",
    .id = RUNTIME_dart,
    .advice = &dart_advice,
    .size = sizeof(struct dart_runtime),
    .is_in = dart_is_in,
    .open = dart_open,
    .name_group = dart_name_group,
    .read_phase = dart_read_phase,
    .list = dart_list,
};
