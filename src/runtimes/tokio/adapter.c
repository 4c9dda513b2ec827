/* Unmodified Rust executables with Tokio. The fibers are the tasks, and a slice is a poll. */
#include <stdio.h>
#include <stdlib.h>

#include "runtimes/runtime.h"
#include "runtimes/tokio/advice.h"
#include "runtimes/tokio/names.h"
#include "runtimes/tokio/sites.h"
#include "runtimes/tokio/tasks.h"
#include "runtimes/tokio/ticks.h"

#define REMEDY "build it with Tokio 1.24 or later and --release"

struct tokio_runtime {
    struct runtime runtime;
    struct tokio_program program;
    struct tokio_memory memory;
    struct tokio_names *names;
    char remark[160];
};

/* Only in the program: in a library, the thread-local variables would have no fixed place. */
static bool tokio_is_in(const struct module *module)
{
    struct tokio_program program;

    if (!module->is_executable || !tokio_program_open(module->elf, &program))
        return false;
    tokio_program_close(&program);
    return true;
}

static void tokio_close(struct runtime *runtime)
{
    struct tokio_runtime *tokio = (struct tokio_runtime *)runtime;

    tokio_names_close(tokio->names);
    tokio_program_close(&tokio->program);
    free(tokio);
}

static void find_sites(struct tokio_runtime *tokio, const struct module *executable)
{
    struct runtime *runtime = &tokio->runtime;
    struct error cause;

    if (tokio_sites_find_exchanges(&tokio->program, executable, runtime, &cause) < 0) {
        runtime->sites.count = 0;
        error_set(&runtime->why_no_sites, STATUS_NO_RUNTIME,
                  "cannot probe Tokio in %s: %s; " REMEDY, executable->path, cause.message);
        return;
    }

    size_t missed = tokio_sites_find_spawns(&tokio->program, executable, runtime);

    runtime->abilities |= SHOWS_READY;
    if (missed) {
        snprintf(tokio->remark, sizeof tokio->remark,
                 "the spawn of %zu of the %zu types of task cannot be probed, so their queued time "
                 "lacks the wait for the first poll",
                 missed, tokio->program.types.count);
        runtime->remark = tokio->remark;
    }
}

static int prepare(struct tokio_runtime *tokio, const struct module *executable,
                   enum runtime_use use, struct error *error)
{
    struct runtime *runtime = &tokio->runtime;
    struct tokio_program *program = &tokio->program;
    struct tokio_config *config = &runtime->config.tokio;
    struct error cause;

    tokio_image_version(&program->image, runtime->version, sizeof runtime->version);
    if (tokio_program_study(program, config, &cause) < 0)
        return fail(error, STATUS_NO_RUNTIME,
                    "cannot verify the layout of Tokio in %s: %s; " REMEDY, executable->path,
                    cause.message);
    config->first_vtable = executable->bias + program->types.items->address;
    config->last_vtable = executable->bias + program->types.items[program->types.count - 1].address;
    tokio_ticks_find(program, executable->bias, config);
    if (use == RUNTIME_MEASURES)
        find_sites(tokio, executable);
    tokio->memory = (struct tokio_memory){runtime->process, program, config, executable->bias};
    tokio->names = tokio_names_open(program, runtime->process, executable);
    return 0;
}

static void tokio_explain_absence(const struct module *executable, struct error *error)
{
    struct tokio_image image;
    char version[32] = "";

    if (tokio_image_open(executable->elf, &image)) {
        tokio_image_version(&image, version, sizeof version);
        tokio_image_close(&image);
    }
    if (version[0])
        error_set(error, STATUS_NO_RUNTIME,
                  "%s has Tokio %s, but no task of a familiar layout; " REMEDY, executable->path,
                  version);
}

static int tokio_open(struct process *process, const struct module *executable,
                      const struct runtime_options *options, struct runtime **out,
                      struct error *error)
{
    struct tokio_program program;

    *out = NULL;
    if (!tokio_program_open(executable->elf, &program))
        return 0;

    struct tokio_runtime *tokio = xcalloc(1, sizeof *tokio);

    tokio->runtime.adapter = &tokio_adapter;
    tokio->runtime.process = process;
    tokio->runtime.abilities = SHOWS_CURRENT_FIBER;
    tokio->program = program;
    if (prepare(tokio, executable, options->use, error) < 0) {
        runtime_close(&tokio->runtime);
        return -1;
    }
    *out = &tokio->runtime;
    return 0;
}

static char *tokio_name_address(struct runtime *runtime, uint64_t address)
{
    struct tokio_runtime *tokio = (struct tokio_runtime *)runtime;
    const struct tokio_type *type = tokio_type_at(&tokio->program, address - tokio->memory.bias);

    return type ? tokio_names_name(tokio->names, type) : NULL;
}

static char *tokio_locate_group(struct runtime *runtime, uint64_t address)
{
    struct tokio_runtime *tokio = (struct tokio_runtime *)runtime;
    const struct tokio_type *type = tokio_type_at(&tokio->program, address - tokio->memory.bias);

    return type ? tokio_names_locate(tokio->names, type) : NULL;
}

static bool tokio_read_phase(struct runtime *runtime, uint64_t id, uint64_t ref, enum phase *phase)
{
    return tokio_tasks_phase(&((struct tokio_runtime *)runtime)->memory, id, ref, phase);
}

static int tokio_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    (void)error;
    return tokio_tasks_list(&((struct tokio_runtime *)runtime)->memory, listing)
               ? 0
               : LISTING_UNAVAILABLE;
}

const struct adapter tokio_adapter = {
    .name = "tokio",
    .id = RUNTIME_tokio,
    .advice = &tokio_advice,
    .is_in = tokio_is_in,
    .explain_absence = tokio_explain_absence,
    .open = tokio_open,
    .name_address = tokio_name_address,
    .locate_group = tokio_locate_group,
    .read_phase = tokio_read_phase,
    .list = tokio_list,
    .close = tokio_close,
};
