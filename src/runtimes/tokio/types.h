/* The types of task in a file, found by their vtables, and what a poll does to its thread. */
#pragma once

#include "base/error.h"
#include "bpf/abi/runtimes/tokio.h"
#include "runtimes/tokio/arch.h"
#include "runtimes/tokio/uses.h"

/* Each byte of a made-up future. As the state of an async function it means "returned". */
#define TOKIO_FILLER 0x0101010101010101ULL

/* One for each pair of a future and a scheduler. Addresses are in the file. */
struct tokio_type {
    uint64_t address;
    struct tokio_vtable vtable;
    uint64_t stage; /* the lowest offset in a task of its future or its output */
    uint32_t boxed; /* as tokio_boxed_type.offset, or 0 */
    bool is_worker;
};

struct tokio_program {
    struct tokio_image image;
    VEC(struct tokio_type) types; /* in order of address */
    uint64_t thread_word; /* the state word of a thread-local variable that is initialised */
    size_t poll_steps;    /* from the start of a poll to its future: long if unoptimised */
};

/* False, with nothing to close, if it has no tasks. That is quick. */
bool tokio_program_open(const struct module *module, struct tokio_program *program);
void tokio_program_close(struct tokio_program *program);

/* NULL if no type has its vtable there. */
const struct tokio_type *tokio_type_at(const struct tokio_program *program, uint64_t address);

/* Each place in the code that may take the address of a type's vtable. */
static inline tokio_uses tokio_vtable_uses(const struct tokio_program *program)
{
    return tokio_find_uses(&program->image, program->types.items, program->types.count,
                           sizeof *program->types.items);
}

/* Finds the thread-local variables, and marks the types that are workers. */
int tokio_program_study(struct tokio_program *program, struct tokio_config *config,
                        struct error *error);

/* Starts to emulate one of the type's functions, on a made-up task that is due to be polled. */
void tokio_try_task(struct emulator *emulator, const struct tokio_program *program,
                    const struct tokio_type *type, uint64_t function);

/* Takes an emulated poll on to where it stores the task's id in a thread-local variable. Returns
 * that variable's offset from the thread pointer, or 0 if no path got there. */
int32_t tokio_run_to_future(struct emulator *emulator, const struct tokio_program *program);

/* Both of those, for the type's poll function. */
int32_t tokio_try_poll(struct emulator *emulator, const struct tokio_program *program,
                       const struct tokio_type *type);
