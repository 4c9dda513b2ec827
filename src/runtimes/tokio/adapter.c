/* Tokio in unmodified programs and libraries. The fibers are its tasks, and a slice is a poll. */
#include <stdio.h>
#include <string.h>

#include "runtimes/runtime.h"
#include "runtimes/tokio/boxed.h"
#include "runtimes/tokio/names.h"
#include "runtimes/tokio/parks.h"
#include "runtimes/tokio/queues.h"
#include "runtimes/tokio/sites.h"
#include "runtimes/tokio/tasks.h"
#include "runtimes/tokio/ticks.h"
#include "target/proc/tls.h"

#define NEWEST_KNOWN "1.55"
#define REMEDY "build it with --release and Tokio 1.24 to " NEWEST_KNOWN
#define COMMENT_BYTES_MAX 65536

struct tokio_runtime {
    struct runtime runtime;
    struct tokio_program program;
    struct tokio_names *names;
    struct tokio_parks parks;
    char remark[160];
};

/* Looks for a panic message that every task type has, but only in a file that rustc built. */
static bool has_tasks_of_any_layout(const struct elf_file *file)
{
    static const char compiler[] = "rustc version";
    struct tokio_image image;
    size_t size;
    AUTO_FREE char *comment = elf_file_copy_section(file, ".comment", COMMENT_BYTES_MAX, &size);
    bool is_rust = comment && memmem(comment, size, compiler, strlen(compiler));

    return is_rust && tokio_image_peek(file, &image) &&
           elf_find_text(file, "JoinHandle polled after completion");
}

static bool tokio_is_in(const struct module *module, struct error *why)
{
    struct tokio_program program;
    char version[32] = "";

    if (tokio_program_open(module, &program)) {
        tokio_program_close(&program);
        return true;
    }
    if (has_tasks_of_any_layout(module->elf))
        return true;
    if (why && module->is_executable)
        tokio_image_version(module->elf, version, sizeof version);
    if (version[0])
        error_set(why, STATUS_NO_RUNTIME,
                  "%s has Tokio %s, but no task of a familiar layout; " REMEDY, module->path,
                  version);
    return false;
}

static void tokio_close(struct runtime *runtime)
{
    struct tokio_runtime *tokio = (struct tokio_runtime *)runtime;

    tokio_parks_close(&tokio->parks);
    tokio_names_close(tokio->names);
    tokio_program_close(&tokio->program);
}

/* `action` is what cannot be done, and `check` is why. */
static int refuse(struct error *error, const char *action, const struct runtime *runtime,
                  const char *check)
{
    return fail(error, STATUS_NO_RUNTIME, "cannot %s Tokio%s%s in %s: %s; " REMEDY, action,
                runtime->version[0] ? " " : "", runtime->version, runtime->module->path, check);
}

static bool is_untried(const char *version)
{
    /* Each patch release of the newest is known too. */
    return strverscmp(version, NEWEST_KNOWN ".999") > 0;
}

static int find_sites(struct tokio_runtime *tokio, struct error *error)
{
    struct runtime *runtime = &tokio->runtime;
    struct error cause;

    if (tokio_sites_find_exchanges(&tokio->program, runtime, &cause) < 0) {
        runtime->sites.count = 0;
        refuse(&runtime->why_no_sites, "probe", runtime, cause.message);
        return 0;
    }

    size_t exchanges = runtime->sites.count;
    size_t missed = tokio_sites_find_spawns(&tokio->program, runtime);

    /* A spawn is the only proof of where in a task its vtable is. */
    if (runtime->sites.count == exchanges && is_untried(runtime->version))
        return fail(error, STATUS_NO_RUNTIME, "no spawn fills in a task's header as expected");
    runtime->abilities |= SHOWS_READY | (runtime->sites.count > exchanges ? SHOWS_SPAWNS : 0);
    if (missed) {
        snprintf(tokio->remark, sizeof tokio->remark,
                 "the spawn of %zu of the %zu types of task cannot be probed, so their queued time "
                 "lacks the wait for the first poll",
                 missed, tokio->program.types.count);
        runtime->remark = tokio->remark;
    }
    return 0;
}

/* On failure, `error` names only the check that failed. */
static int prepare(struct tokio_runtime *tokio, const struct module *module, enum runtime_use use,
                   struct error *error)
{
    struct runtime *runtime = &tokio->runtime;
    struct tokio_program *program = &tokio->program;
    struct tokio_config *config = &runtime->config.tokio;

    if (!tokio_program_open(module, program))
        return fail(error, STATUS_NO_RUNTIME, "no task has a vtable of the expected form");
    if (tokio_program_study(program, config, error) < 0)
        return -1;
    config->slot = tls_find(runtime->process, module);
    config->first_vtable = module->bias + program->types.items->address;
    config->last_vtable = module->bias + program->types.items[program->types.count - 1].address;
    tokio_boxed_find(program, module->bias, config);
    tokio_ticks_find(program, module->bias, config);
    if (use == RUNTIME_MEASURES && tokio_queues_find(program, config))
        runtime->abilities |= SHOWS_QUEUES;
    if (use == RUNTIME_MEASURES && find_sites(tokio, error) < 0)
        return -1;
    tokio->names = tokio_names_open(program, runtime->process, module);
    return 0;
}

static enum open_result tokio_open(struct runtime *runtime, const struct runtime_options *options,
                                   struct error *error)
{
    const struct module *module = runtime->module;
    struct error check;

    runtime->abilities = SHOWS_CURRENT_FIBER;
    /* Rust has no frame pointers by default, even if the code around it has. */
    runtime->stack_traits.copy_bytes = UNWIND_COPY_ALL;
    tokio_image_version(module->elf, runtime->version, sizeof runtime->version);
    if (prepare((struct tokio_runtime *)runtime, module, options->use, &check) < 0)
        return refuse(error, "verify the layout of", runtime, check.message);
    /* With `why_no_sites`, the release has not passed every check. */
    if (is_untried(runtime->version) && !runtime->why_no_sites.status)
        runtime->newest_known = NEWEST_KNOWN;
    return OPEN_DONE;
}

static void tokio_read_counters(struct runtime *runtime, bool is_last,
                                struct scheduler_counters *counters)
{
    (void)is_last;
    tokio_parks_read(&((struct tokio_runtime *)runtime)->parks, runtime, counters);
}

static char *tokio_name_group(struct runtime *runtime, const struct group_key *key, char **location)
{
    struct tokio_runtime *tokio = (struct tokio_runtime *)runtime;

    return tokio_names_name(tokio->names, key->address - runtime->module->bias, location);
}

static bool tokio_read_phase(struct runtime *runtime, uint64_t id, uint64_t ref, enum phase *phase)
{
    return tokio_tasks_phase(runtime, &((struct tokio_runtime *)runtime)->program, id, ref, phase);
}

static int tokio_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    (void)error;
    return tokio_tasks_list(runtime, &((struct tokio_runtime *)runtime)->program, listing);
}

const struct adapter tokio_adapter = {
    .name = "tokio",
    .id = RUNTIME_tokio,
    .advice = &tokio_advice,
    .size = sizeof(struct tokio_runtime),
    .is_in = tokio_is_in,
    .open = tokio_open,
    .close = tokio_close,
    .read_counters = tokio_read_counters,
    .name_group = tokio_name_group,
    .read_phase = tokio_read_phase,
    .list = tokio_list,
};
