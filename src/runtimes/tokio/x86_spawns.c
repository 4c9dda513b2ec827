/*
 * A new task is runnable from birth, so no change of its state tells when its first wait began.
 * Cell::new, which alone uses a type's vtable, is emulated up to where it has filled in the task.
 * The site is the next instruction that the kernel emulates. That may be in the callers of
 * Cell::new, or in a function that the task is passed to.
 */
#include <stdlib.h>

#include "arch/x86/sites.h"
#include "base/compare.h"
#include "runtimes/tokio/x86_sites.h"

#define FILL_STEPS_MAX 1000
#define TYPES_IN_BURSTS_MAX 24
#define VTABLE_OFFSET offsetof(struct tokio_header, vtable)
#define ARGUMENTS (1U << X86_DI | 1U << X86_SI | 1U << X86_DX | 1U << X86_CX)

enum coverage {
    NOT_MET,
    PROBED,
    MISSED,
};

/* The place at which a new task has been filled in. Sorted by their first member. */
struct fill {
    uint64_t returned_by; /* the function, if it returns the task before any emulated instruction */
    const struct tokio_type *type;
    uint64_t address;
    unsigned holders;             /* a bit for each register that points to the task there */
    size_t paths, emulated_paths; /* that go on from it, and those of them that have a site */
};

struct search {
    const struct tokio_program *program;
    struct runtime *runtime;
    enum coverage *types;
    x86_code code; /* the function that is being examined */
    VEC(struct fill) fills;
};

static bool is_written(const struct emulator *emulator, uint64_t address)
{
    for (size_t i = emulator->path.last_write; i; i = emulator->writes.items[i - 1].previous) {
        if (emulator->writes.items[i - 1].address == address)
            return true;
    }
    return false;
}

/* The task, if the last step was a memcpy of it from the stack. */
static uint64_t copied_task(struct emulator *emulator, const struct tokio_type *type)
{
    const struct emulated_value *arguments = emulator->step.arguments;

    if (emulator->step.action != EMULATOR_CALL || !arguments[2].is_known ||
        arguments[2].bits < type->stage || emulator_is_near(arguments[0].bits, EMULATOR_STACK) ||
        emulator_read(emulator, arguments[1].bits + VTABLE_OFFSET, X86_WORD).bits != type->address)
        return 0;
    emulator->path.registers[X86_AX] = arguments[0];
    return arguments[0].bits;
}

/* The task, once its state, vtable, id and any boxed future have been stored. */
static uint64_t stored_task(const struct emulator *emulator, const struct tokio_type *type)
{
    for (size_t i = emulator->path.last_write; i; i = emulator->writes.items[i - 1].previous) {
        const struct emulator_write *write = &emulator->writes.items[i - 1];
        uint64_t task = write->address - VTABLE_OFFSET;

        if (write->value.bits == type->address && !emulator_is_near(task, EMULATOR_STACK))
            return is_written(emulator, task) &&
                           is_written(emulator, task + type->vtable.offsets.id) &&
                           is_written(emulator, task + type->boxed)
                       ? task
                       : 0;
    }
    return 0;
}

static bool add_site(struct search *search, const struct tokio_type *type,
                     const struct x86_instruction *at, unsigned holders)
{
    /* The spawn of a worker also tells of block_in_place. */
    bool skips_bursts = !type->is_worker && search->program->types.count > TYPES_IN_BURSTS_MAX;

    return tokio_sites_add(
        search->runtime, at,
        TOKIO_COOKIE(TOKIO_SITE_SPAWN, x86_saved_word(__builtin_ctz(holders)), 0), skips_bursts);
}

/* NULL unless an instruction starts there. Its function replaces `search->code`. */
static const struct x86_instruction *decode_at(struct search *search, uint64_t address)
{
    const struct x86_instruction *at =
        tokio_image_decode(&search->program->image, address, &search->code);

    return at && at->address == address ? at : NULL;
}

/* Where a call through the offset table goes. 0 if that is another file, such as the C library. */
static uint64_t callee_of(const struct search *search, const struct x86_instruction *call)
{
    const struct tokio_image *image = &search->program->image;
    uint64_t callee = 0;

    /* The table of a file with a fixed address needs no relocation, so the image lacks it. */
    if (image->is_fixed)
        elf_file_read(image->file, call->first.value, &callee, sizeof callee);
    else
        tokio_image_read(image, call->first.value, &callee, sizeof callee);
    return callee;
}

/* As x86_follow_value, but through calls that the kernel would step. It passes over one of memcpy,
 * and enters any of the file's own functions, which may hand the task to another thread. */
static const struct x86_instruction *
follow_task(struct search *search, const struct x86_instruction *at, unsigned *holders)
{
    while ((at = x86_follow_value(&search->code, at, holders)) && at->operation == X86_CALL &&
           at->first.kind == X86_OPERAND_GLOBAL) {
        uint64_t callee = callee_of(search, at);

        *holders &= callee ? ARGUMENTS : X86_CALLEE_SAVED;
        if (!callee) {
            at = x86_next(&search->code, at);
            continue;
        }
        at = decode_at(search, callee);
        at = at && !at->jumps_here ? x86_follow_value(&search->code, at, holders) : NULL;
        return at && at->probe == X86_PROBE_EMULATED ? at : NULL;
    }
    return at;
}

static void add_path(struct search *search, struct fill *fill, const struct x86_instruction *end,
                     unsigned holders)
{
    fill->paths++;
    fill->emulated_paths +=
        end && end->probe == X86_PROBE_EMULATED && add_site(search, fill->type, end, holders);
}

static void add_fill(struct search *search, const struct tokio_type *type,
                     const struct emulator_path *path, uint64_t task)
{
    struct fill *fill = vec_push(&search->fills);

    *fill = (struct fill){.type = type, .address = path->ip};
    for (enum x86_register reg = 0; reg < X86_NO_REGISTER; reg++)
        fill->holders |= (unsigned)(path->registers[reg].bits == task) << reg;

    unsigned holders = fill->holders;
    const struct x86_instruction *end = follow_task(search, decode_at(search, path->ip), &holders);

    if (end && end->operation == X86_RETURN && holders & 1U << X86_AX)
        fill->returned_by = search->code.items->address;
    else
        add_path(search, fill, end, holders);
}

static bool follow_fill(struct search *search, const struct x86_instruction *use,
                        const struct tokio_type *type)
{
    const struct x86_instruction *start = use;
    EMULATOR emulator = {0};
    uint64_t task = 0;

    while (start > search->code.items && !start->jumps_here && start[-1].operation <= X86_CALL &&
           use - start < FILL_STEPS_MAX / 10)
        start--;
    emulator_begin(&emulator, &search->program->image, start->address);
    emulator_presume(&emulator, &search->code, start);
    while (!task && emulator_step(&emulator, FILL_STEPS_MAX))
        task = copied_task(&emulator, type) ?: stored_task(&emulator, type);
    if (task)
        add_fill(search, type, &emulator.path, task);
    return task;
}

static void examine_use(struct search *search, uint64_t place, size_t index)
{
    const struct tokio_type *type = &search->program->types.items[index];
    enum coverage *coverage = &search->types[index];
    const struct x86_instruction *use =
        tokio_image_decode(&search->program->image, place, &search->code);

    if (!use || (use->operation != X86_LOAD_ADDRESS && use->second.kind != X86_OPERAND_CONSTANT) ||
        (uint64_t)use->second.value != type->address)
        return;
    *coverage = follow_fill(search, use, type) && *coverage != MISSED ? PROBED : MISSED;
}

static void examine_call(struct search *search, uint64_t place, uint64_t target)
{
    struct fill *fill =
        bsearch(&target, search->fills.items, search->fills.count, sizeof *fill, compare_address);
    unsigned holders = 1U << X86_AX;

    if (!fill || !target)
        return;

    const struct x86_instruction *call =
        tokio_image_decode(&search->program->image, place, &search->code);
    if (call && call->operation < X86_CALL)
        return; /* the bytes only look like a call */

    const struct x86_instruction *end =
        call && call->operation == X86_CALL
            ? follow_task(search, x86_next(&search->code, call), &holders)
            : NULL;

    add_path(search, fill, end, holders);
}

/* If any path from a fill has no emulated site, the fill gets one of its own. A spawn may then
 * pass two, of which tokio_spawn_event ignores the second. */
static bool complete_sites(struct search *search, const struct fill *fill)
{
    if (fill->paths && fill->emulated_paths == fill->paths)
        return true;

    const struct x86_instruction *at = fill->holders ? decode_at(search, fill->address) : NULL;

    return at && add_site(search, fill->type,
                          x86_site_from(&search->code, at, 1U << __builtin_ctz(fill->holders)),
                          fill->holders);
}

size_t tokio_sites_find_spawns(const struct tokio_program *program, struct runtime *runtime)
{
    size_t count = program->types.count, missed = 0;
    struct search search = {program, runtime, .types = xcalloc(count, sizeof *search.types)};
    AUTO_FREE tokio_uses uses = tokio_vtable_uses(program);

    vec_each (use, &uses)
        examine_use(&search, use->place, use->index);
    vec_sort(&search.fills, compare_address);
    if (search.fills.count && search.fills.items[search.fills.count - 1].returned_by) {
        code_each_reference (call, program->image.file, program->image.text, TOKIO_BRANCHES)
            examine_call(&search, call.place, tokio_image_callee(&program->image, &call));
    }
    vec_each (fill, &search.fills) {
        if (!complete_sites(&search, fill))
            search.types[fill->type - program->types.items] = MISSED;
    }
    for (size_t i = 0; i < count; i++)
        missed += search.types[i] != PROBED && !program->types.items[i].is_worker;
    free(search.types);
    free(search.fills.items);
    return missed;
}
