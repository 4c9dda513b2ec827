/*
 * A new task is runnable from birth, so no change of its state tells when its first wait began.
 * Cell::new, which alone uses a type's vtable, is tried up to where the task is whole on the heap.
 */
#include <stdlib.h>

#include "runtimes/tokio/sites.h"
#include "target/x86_search.h"

#define WORD 8
#define FILL_STEPS_MAX 1000
#define TYPES_IN_BURSTS_MAX 24
#define VTABLE_OFFSET offsetof(struct tokio_header, vtable)

enum coverage {
    NOT_MET,
    PROBED,
    MISSED,
};

struct search {
    const struct tokio_program *program;
    const struct module *module;
    struct runtime *runtime;
    enum coverage *types;
    x86_code code; /* the function that is being examined */
};

static bool is_written(const struct trial *trial, uint64_t address)
{
    for (size_t i = trial->path.last_write; i; i = trial->writes.items[i - 1].previous) {
        if (trial->writes.items[i - 1].address == address)
            return true;
    }
    return false;
}

/* The task, if the last step was a memcpy of it from the stack. */
static uint64_t copied_task(struct trial *trial, const struct tokio_type *type)
{
    const struct trial_value *arguments = trial->step.arguments;

    if (trial->step.action != TRIAL_CALL || !arguments[2].is_known ||
        arguments[2].bits < type->stage || trial_is_near(arguments[0].bits, TRIAL_STACK) ||
        trial_read(trial, arguments[1].bits + VTABLE_OFFSET, WORD).bits != type->address)
        return 0;
    trial->path.registers[X86_AX] = arguments[0];
    return arguments[0].bits;
}

/* The task, once its state, vtable, id and any boxed future have been stored. */
static uint64_t stored_task(const struct trial *trial, const struct tokio_type *type)
{
    for (size_t i = trial->path.last_write; i; i = trial->writes.items[i - 1].previous) {
        const struct trial_write *write = &trial->writes.items[i - 1];
        uint64_t task = write->address - VTABLE_OFFSET;

        if (write->value.bits == type->address && !trial_is_near(task, TRIAL_STACK))
            return is_written(trial, task) && is_written(trial, task + type->vtable.offsets.id) &&
                           is_written(trial, task + type->boxed)
                       ? task
                       : 0;
    }
    return 0;
}

static bool add_site(struct search *search, const struct trial_path *path, uint64_t task)
{
    const struct x86_instruction *next = x86_instruction_at(&search->code, path->ip), *best = NULL;
    enum x86_register holder = X86_NO_REGISTER;

    if (!next)
        return false;

    size_t index = next - search->code.items;
    x86_code rest = {search->code.items + index, search->code.count - index, 0};

    for (enum x86_register reg = 0; reg < X86_NO_REGISTER; reg++) {
        const struct x86_instruction *site =
            path->registers[reg].bits == task ? x86_entry_site(&rest, reg) : NULL;

        if (site && (!best || site->probe > best->probe)) {
            best = site;
            holder = reg;
        }
    }
    return best && tokio_sites_add(search->runtime, search->module, best,
                                   TOKIO_COOKIE(TOKIO_SITE_SPAWN, x86_saved_word(holder), 0));
}

static bool follow_fill(struct search *search, const struct x86_instruction *use,
                        const struct tokio_type *type)
{
    const struct x86_instruction *start = use;
    struct trial trial;
    uint64_t task = 0;

    while (start > search->code.items && !start->jumps_here && start[-1].operation <= X86_CALL &&
           use - start < FILL_STEPS_MAX / 10)
        start--;
    trial_begin(&trial, &search->program->image, start->address);
    trial_presume(&trial, &search->code, start);
    while (!task && trial_step(&trial, FILL_STEPS_MAX))
        task = copied_task(&trial, type) ?: stored_task(&trial, type);

    size_t known = search->runtime->sites.count;
    bool is_added = task && add_site(search, &trial.path, task);

    /* The spawn of a worker also tells of block_in_place. */
    if (search->runtime->sites.count > known)
        search->runtime->sites.items[known].skips_bursts =
            !type->is_worker && search->program->types.count > TYPES_IN_BURSTS_MAX;
    trial_end(&trial);
    return is_added;
}

static void examine_use(uint64_t place, const struct tokio_type *type, void *context)
{
    struct search *search = context;
    enum coverage *coverage = &search->types[type - search->program->types.items];
    const struct x86_instruction *use =
        tokio_image_decode(&search->program->image, place, &search->code);

    if (!use || (use->operation != X86_LOAD_ADDRESS && use->second.kind != X86_OPERAND_CONSTANT) ||
        (uint64_t)use->second.value != type->address)
        return;
    *coverage = follow_fill(search, use, type) && *coverage != MISSED ? PROBED : MISSED;
}

size_t tokio_sites_find_spawns(const struct tokio_program *program, const struct module *module,
                               struct runtime *runtime)
{
    size_t count = program->types.count, missed = 0;
    struct search search = {program, module, runtime,
                            .types = xcalloc(count, sizeof *search.types)};

    tokio_each_vtable_use(program, examine_use, &search);
    for (size_t i = 0; i < count; i++)
        missed += search.types[i] != PROBED && !program->types.items[i].is_worker;
    free(search.types);
    return missed;
}
