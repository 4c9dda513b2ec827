/* Both schedulers keep a Context on the thread, in it a RefCell with a Core, and in that a tick. */
#include <string.h>

#include "runtimes/tokio/ticks.h"

#define SCHEDULE_STEPS_MAX 600
#define FIELD_OFFSET_MAX 1024
#define NEARBY 12
#define NO_TICK (-1)
#define TICKS_DISAGREE (-2)

enum flavour {
    CURRENT_THREAD,
    MULTI_THREAD,
    FLAVOURS,
};

struct search {
    const struct tokio_image *image;
    struct intern used; /* the locations whose use has been examined */
    int64_t ticks[FLAVOURS];
};

/* FLAVOURS unless `address` holds a location in a scheduler's source. */
static enum flavour flavour_at(const struct tokio_image *image, uint64_t address)
{
    struct tokio_location location;

    if (!tokio_image_location(image, address, &location))
        return FLAVOURS;
    if (strstr(location.file, "/runtime/scheduler/current_thread"))
        return CURRENT_THREAD;
    return strstr(location.file, "/runtime/scheduler/multi_thread/worker.rs") ? MULTI_THREAD
                                                                              : FLAVOURS;
}

static bool is_division(const struct x86_instruction *at)
{
    return at->operation == X86_OTHER && at->written == (1U << X86_AX | 1U << X86_DX) &&
           at->first.size == 4;
}

/* The field that the dividend was loaded from, maybe to be counted up first. */
static int64_t dividend_field(const x86_code *code, const struct x86_instruction *division)
{
    enum x86_register reg = X86_AX;

    for (const struct x86_instruction *at = division;
         at-- > code->items && division - at < NEARBY;) {
        if (!(at->written >> reg & 1) || (at->operation == X86_OTHER && !at->second.size))
            continue;
        if (at->operation == X86_MOVE && at->second.kind == X86_OPERAND_FIELD)
            return at->second.size == 4 && at->second.reg != X86_SP ? at->second.value : NO_TICK;
        if (at->operation != X86_MOVE && at->operation != X86_LOAD_ADDRESS)
            break;
        reg = at->second.reg;
    }
    return NO_TICK;
}

/* `tick % interval` has a panic for an interval of 0, which uses a location. */
static void examine_use(struct search *search, uint64_t place, uint64_t location)
{
    enum flavour flavour = flavour_at(search->image, location);
    x86_code code;

    /* Generic code has a copy for each future, and all use a location for the same purpose. */
    if (flavour == FLAVOURS ||
        (!intern_add_address(&search->used, location) && search->ticks[flavour] != NO_TICK))
        return;

    const struct x86_instruction *panic = tokio_image_decode(search->image, place, &code);

    if (!panic)
        return;
    while (panic > code.items && !panic->jumps_here && panic[-1].operation < X86_CALL)
        panic--;

    const struct x86_instruction *end = code.items + code.count;

    vec_each (jump, &code) {
        const struct x86_instruction *at = jump + 1;

        if (jump->operation != X86_JUMP_IF_ZERO || (uint64_t)jump->first.value != panic->address)
            continue;
        while (at < end && at - jump < NEARBY && at->operation < X86_CALL && !is_division(at))
            at++;

        int64_t tick = at < end && is_division(at) ? dividend_field(&code, at) : NO_TICK;
        int64_t *known = &search->ticks[flavour];

        if (tick >= 0 && tick < FIELD_OFFSET_MAX)
            *known = *known == NO_TICK || *known == tick ? tick : TICKS_DISAGREE;
    }
}

static void find_ticks(struct search *search)
{
    const struct elf_section *constants = &search->image->relocated;
    AUTO_FREE VEC(uint64_t) locations = {0}; /* in the schedulers' sources */

    for (uint64_t at = 0; at < constants->size; at += X86_WORD) {
        if (flavour_at(search->image, constants->address + at) != FLAVOURS)
            *vec_push(&locations) = constants->address + at;
    }

    AUTO_FREE tokio_uses uses =
        tokio_find_uses(search->image, locations.items, locations.count, sizeof *locations.items);

    for (size_t i = 0; locations.items && i < uses.count; i++)
        examine_use(search, uses.items[i].place, locations.items[uses.items[i].index]);
    intern_clear(&search->used);
}

/* To schedule a task, both flavours borrow the Core, with a panic if it is already borrowed. */
static enum flavour find_core(const struct tokio_program *program, const struct tokio_type *type,
                              struct tokio_scheduler *scheduler)
{
    enum flavour flavour = FLAVOURS;
    EMULATOR emulator = {0};
    uint64_t origin, offset;

    *scheduler = (struct tokio_scheduler){0};
    tokio_try_task(&emulator, program, type, type->vtable.schedule);
    while ((flavour == FLAVOURS || !scheduler->context_tls) &&
           emulator_step(&emulator, SCHEDULE_STEPS_MAX)) {
        if (emulator.step.action == EMULATOR_TAKE_ADDRESS && flavour == FLAVOURS)
            flavour = flavour_at(&program->image, emulator.step.place);
        if (emulator.step.action == EMULATOR_WRITE && emulator.step.value.bits == UINT64_MAX &&
            !scheduler->context_tls &&
            emulator_origin(&emulator, emulator.step.place, &origin, &offset) &&
            emulator_is_near(origin, EMULATOR_THREAD) && offset < FIELD_OFFSET_MAX) {
            scheduler->context_tls = (int32_t)(origin - EMULATOR_THREAD);
            scheduler->context_core = offset + X86_WORD;
        }
    }
    return scheduler->context_tls ? flavour : FLAVOURS;
}

bool tokio_core_find(const struct tokio_program *program, const struct tokio_type *type,
                     struct tokio_scheduler *scheduler)
{
    return find_core(program, type, scheduler) != FLAVOURS;
}

void tokio_ticks_find(const struct tokio_program *program, uint64_t bias,
                      struct tokio_config *config)
{
    struct search search = {.image = &program->image, .ticks = {NO_TICK, NO_TICK}};
    struct intern tried = {0};
    size_t found = 0;

    find_ticks(&search);
    vec_each (type, &program->types) {
        struct tokio_scheduler scheduler;

        if (TOKIO_IS_BLOCKING(type->vtable.offsets) ||
            !intern_add_address(&tried, type->vtable.schedule) || found == TOKIO_SCHEDULERS_MAX)
            continue;

        /* The linker drops the tick of a flavour that the program can never run. */
        enum flavour flavour = find_core(program, type, &scheduler);
        if (flavour == FLAVOURS || search.ticks[flavour] < 0)
            continue;
        scheduler.core_tick = search.ticks[flavour];
        scheduler.schedule = type->vtable.schedule + bias;
        config->schedulers[found++] = scheduler;
    }
    intern_clear(&tried);
}
