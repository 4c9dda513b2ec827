#include "runtimes/tokio/boxed.h"

#define WORD 8
/* A fat pointer and a tag, or the JoinError and the small output that share their room. */
#define STAGE_BYTES_MAX 64
#define MADE_UP_BOX (EMULATOR_OBJECT + EMULATOR_NEAR / 4)
#define MADE_UP_VTABLE (EMULATOR_OBJECT + EMULATOR_NEAR / 2)
#define MADE_UP_POLL (EMULATOR_OBJECT + EMULATOR_NEAR)

/* Whether a poll calls a dyn Future through a fat pointer whose second word is at `offset`. */
static bool polls_box_at(const struct tokio_program *program, const struct tokio_type *type,
                         uint64_t offset)
{
    EMULATOR emulator = {0};
    const struct emulator_step *step = &emulator.step;

    tokio_try_task(&emulator, program, type, type->vtable.poll);
    /* Unknown, since the tag of the stage may share these words. */
    emulator_write(&emulator, EMULATOR_OBJECT + offset - WORD, WORD,
                   (struct emulated_value){.bits = MADE_UP_BOX});
    emulator_write(&emulator, EMULATOR_OBJECT + offset, WORD,
                   (struct emulated_value){.bits = MADE_UP_VTABLE});
    emulator_write(&emulator, MADE_UP_VTABLE + offsetof(struct tokio_future_vtable, poll), WORD,
                   emulator_known(MADE_UP_POLL));
    if (!tokio_run_to_future(&emulator, program))
        return false;
    while (emulator_step(&emulator, 2 * program->poll_steps + 100)) {
        if (step->action == EMULATOR_CALL && step->place == MADE_UP_POLL &&
            (step->arguments[0].bits == MADE_UP_BOX || step->arguments[1].bits == MADE_UP_BOX))
            return true;
    }
    return false;
}

static uint32_t boxed_offset(const struct tokio_program *program, const struct tokio_type *type)
{
    if (TOKIO_IS_BLOCKING(type->vtable.offsets) ||
        type->vtable.trailer - type->stage > STAGE_BYTES_MAX)
        return 0;
    for (uint64_t offset = type->stage + WORD; offset < type->vtable.trailer; offset += WORD) {
        if (polls_box_at(program, type, offset))
            return offset;
    }
    return 0;
}

void tokio_boxed_find(struct tokio_program *program, uint64_t bias, struct tokio_config *config)
{
    const struct elf_section *relocated = &program->image.relocated;
    uint64_t first = program->types.items->address;
    size_t count = 0;

    /* Code for a fixed address has its vtables among the plain constants, which come first. */
    config->first_constant = bias + (program->image.is_fixed ? 1 : relocated->address);
    config->last_constant = bias + relocated->address + relocated->size;
    vec_each (type, &program->types) {
        type->boxed = count < TOKIO_BOXED_TYPES_MAX ? boxed_offset(program, type) : 0;
        if (type->boxed)
            config->boxed_types[count++] =
                (struct tokio_boxed_type){type->address - first + 1, type->boxed};
    }
}
