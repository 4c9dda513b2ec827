#include "runtimes/tokio/types.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/compare.h"
#include "target/elf/chunks.h"

#define WORD 8
#define TYPES_MAX 16384
#define TASK_BYTES_MAX (1U << 30)
#define MADE_UP_ID 0x1d1d1d1d1d1dULL
#define POLL_STEPS_MAX 3000
#define TYPES_TRIED_MAX 8
/* A worker's closure holds one Arc, so its stage is as large as a JoinError. */
#define WORKER_STAGE_BYTES_MAX 40
#define WORKER_BYTES_MAX 64

/* Until the image is relocated, an address may be 0. */
static bool is_vtable(const struct tokio_image *image, const struct tokio_vtable *vtable)
{
    const struct tokio_offsets *at = &vtable->offsets;

    if (at->scheduler <= sizeof(struct tokio_header) || at->id < at->scheduler ||
        at->id > TOKIO_ID_OFFSET_MAX || vtable->trailer <= at->id ||
        vtable->trailer > TASK_BYTES_MAX || (at->scheduler | at->id | vtable->trailer) % WORD)
        return false;

    const uint64_t functions[] = {vtable->poll,
                                  vtable->schedule,
                                  vtable->dealloc,
                                  vtable->try_read_output,
                                  vtable->drop_join_handle,
                                  vtable->drop_abort_handle,
                                  vtable->shutdown};

    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        if (!tokio_image_is_code(image, functions[i]) && (functions[i] || image->relocated_bytes))
            return false;
    }
    return true;
}

static void find_vtables(struct tokio_program *program, const uint8_t *bytes, size_t size,
                         uint64_t address)
{
    struct {
        struct tokio_vtable vtable;
        uint64_t spawn_location; /* only with tokio_unstable, from 1.46 */
    } found;

    for (size_t at = -address % WORD; at < size && program->types.count < TYPES_MAX; at += WORD) {
        memcpy(&found, bytes + at, sizeof found);
        if (!is_vtable(&program->image, &found.vtable))
            continue;

        uint64_t stage = found.vtable.offsets.id + WORD;

        *vec_push(&program->types) =
            (struct tokio_type){address + at, found.vtable,
                                .stage = stage + (found.spawn_location == stage ? WORD : 0)};
    }
}

static void find_vtables_in_file(struct tokio_program *program, struct elf_section section)
{
    elf_each_chunk (chunk, program->image.file, section)
        find_vtables(program, chunk.bytes, chunk.size, chunk.address);
}

static bool find_types(struct tokio_program *program)
{
    const struct tokio_image *image = &program->image;
    struct elf_section constants;

    /* Code for a fixed address needs no relocations, but may be linked with crates that do. */
    if (image->is_fixed && elf_file_section(image->file, ".rodata", &constants) &&
        constants.address < image->relocated.address)
        find_vtables_in_file(program, constants);
    if (image->relocated_bytes)
        find_vtables(program, image->relocated_bytes, image->relocated.size,
                     image->relocated.address);
    else
        find_vtables_in_file(program, image->relocated);
    return program->types.count > 0;
}

/* Turns away nearly every other file, by one small section at the most. */
static bool may_have_types(const struct elf_file *file)
{
    struct tokio_program program = {0};
    struct elf_section locals;
    bool may =
        (elf_file_section(file, ".tdata", &locals) || elf_file_section(file, ".tbss", &locals)) &&
        tokio_image_peek(file, &program.image) && find_types(&program);

    free(program.types.items);
    return may;
}

bool tokio_program_open(const struct module *module, struct tokio_program *program)
{
    *program = (struct tokio_program){.poll_steps = POLL_STEPS_MAX};
    if (may_have_types(module->elf) && tokio_image_open(module, &program->image) &&
        find_types(program)) {
        program->image.decoder = xcalloc(1, sizeof *program->image.decoder);
        return true;
    }
    tokio_program_close(program);
    return false;
}

void tokio_program_close(struct tokio_program *program)
{
    tokio_decoder_close(program->image.decoder);
    tokio_image_close(&program->image);
    free(program->types.items);
    *program = (struct tokio_program){0};
}

const struct tokio_type *tokio_type_at(const struct tokio_program *program, uint64_t address)
{
    return bsearch(&address, program->types.items, program->types.count,
                   sizeof *program->types.items, compare_address);
}

void tokio_try_task(struct emulator *emulator, const struct tokio_program *program,
                    const struct tokio_type *type, uint64_t function)
{
    emulator_begin(emulator, &program->image, function);
    emulator->follows_calls = true;
    emulator->path.registers[EMULATOR_FIRST_ARGUMENT] = emulator_known(EMULATOR_OBJECT);
    emulator_write(emulator, EMULATOR_OBJECT, WORD, emulator_known(TOKIO_INITIAL_STATE));
    emulator_write(emulator, EMULATOR_OBJECT + offsetof(struct tokio_header, vtable), WORD,
                   emulator_known(type->address));
    emulator_write(emulator, EMULATOR_OBJECT + type->vtable.offsets.id, WORD,
                   emulator_known(MADE_UP_ID));
}

int32_t tokio_run_to_future(struct emulator *emulator, const struct tokio_program *program)
{
    /* Unknown so far, because the tag of Stage::Running can hide anywhere in the future. */
    emulator->heap_word.bits = TOKIO_FILLER;
    emulator->thread_word = emulator_known(program->thread_word);
    for (size_t seen = 0; emulator_step(emulator, 2 * program->poll_steps + 100);) {
        for (; seen < emulator->writes.count; seen++) {
            const struct emulator_write *write = &emulator->writes.items[seen];

            if (write->value.bits != MADE_UP_ID ||
                !emulator_is_near(write->address, EMULATOR_THREAD))
                continue;
            emulator->heap_word.is_known = emulator->takes_one_path = true;
            return (int32_t)(write->address - EMULATOR_THREAD);
        }
    }
    return 0;
}

int32_t tokio_try_poll(struct emulator *emulator, const struct tokio_program *program,
                       const struct tokio_type *type)
{
    tokio_try_task(emulator, program, type, type->vtable.poll);
    return tokio_run_to_future(emulator, program);
}

/* Where an id may be 0, as in 1.24, the Option around it has a tag. */
static bool writes_tag(struct emulator *emulator, int32_t place)
{
    const size_t steps_max = emulator->steps + 4;

    while (emulator_step(emulator, steps_max))
        ;
    vec_each (write, &emulator->writes) {
        if (write->address == EMULATOR_THREAD + place && write->value.bits == 1)
            return true;
    }
    return false;
}

/* The state word of an initialised thread-local differs by release. The right one is quickest. */
static void find_id(struct tokio_program *program, const struct tokio_type *type,
                    struct tokio_config *config)
{
    static const uint64_t thread_words[] = {TOKIO_FILLER, 0, 1};
    struct tokio_program tried = *program;

    for (size_t i = 0; i < ARRAY_SIZE(thread_words); i++) {
        EMULATOR emulator = {0};

        tried.thread_word = thread_words[i];

        int32_t place = tokio_try_poll(&emulator, &tried, type);

        if (place && emulator.steps < program->poll_steps) {
            tried.poll_steps = program->poll_steps = emulator.steps;
            program->thread_word = tried.thread_word;
            config->id_tls = place;
            config->has_id_tls = writes_tag(&emulator, place - WORD) ? place - WORD : 0;
        }
    }
}

/* Samples and dumps go by these bits, even where there are no probes. */
static bool marks_running(const struct tokio_program *program, const struct tokio_type *type)
{
    EMULATOR emulator = {0};

    tokio_try_poll(&emulator, program, type);
    return emulator_read(&emulator, EMULATOR_OBJECT, WORD).bits ==
           (TOKIO_INITIAL_STATE ^ TOKIO_NOTIFIED ^ TOKIO_RUNNING);
}

/* BlockingTask::poll calls coop::stop, and worker::run then swaps its Core out of the Worker. */
static bool runs_worker(struct emulator *emulator, size_t steps_max, struct tokio_config *config)
{
    const struct emulator_step *step = &emulator->step;
    int32_t budget = 0;

    while (emulator_step(emulator, steps_max)) {
        if (step->action == EMULATOR_WRITE && emulator_is_near(step->place, EMULATOR_THREAD) &&
            step->size <= 2 && (uint8_t)step->value.bits == 0 && !budget)
            budget = (int32_t)(step->place - EMULATOR_THREAD);
        if (step->action == EMULATOR_SWAP && step->size == WORD && step->value.bits == 0 &&
            step->place - TOKIO_FILLER < WORKER_BYTES_MAX) {
            config->has_budget_tls = budget;
            return true;
        }
    }
    return false;
}

static bool is_worker(const struct tokio_program *program, const struct tokio_type *type,
                      struct tokio_config *config)
{
    EMULATOR emulator = {0};

    if (!TOKIO_IS_BLOCKING(type->vtable.offsets) ||
        type->vtable.trailer - type->stage > WORKER_STAGE_BYTES_MAX)
        return false;
    return tokio_try_poll(&emulator, program, type) &&
           runs_worker(&emulator, 4 * program->poll_steps + 200, config);
}

int tokio_program_study(struct tokio_program *program, struct tokio_config *config,
                        struct error *error)
{
    size_t workers = 0, tried = 0;

    while (tried < MIN(program->types.count, TYPES_TRIED_MAX) && !config->id_tls)
        find_id(program, &program->types.items[tried++], config);
    if (!config->id_tls)
        return fail(error, STATUS_NO_RUNTIME, "no poll leaves its task's id on the thread");
    if (!marks_running(program, &program->types.items[tried - 1]))
        return fail(error, STATUS_NO_RUNTIME, "a poll does not mark its task as running");

    vec_each (type, &program->types) {
        type->is_worker = is_worker(program, type, config);
        if (type->is_worker && workers == TOKIO_WORKER_TYPES_MAX)
            return fail(error, STATUS_NO_RUNTIME, "it has more than %d calls of block_in_place",
                        TOKIO_WORKER_TYPES_MAX - 1);
        if (type->is_worker)
            config->worker_types[workers++] = type->address - program->types.items->address + 1;
    }
    return 0;
}
