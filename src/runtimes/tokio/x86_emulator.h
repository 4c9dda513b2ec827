/*
 * Interprets an executable's code on made-up data, to see what it would do. Tokio is generic and
 * much inlined, so its code has no fixed shape, but its behaviour is the same in every build. A
 * branch on an unknown value forks the path, and the paths then take turns.
 *
 * It is apart from arch/x86/flow.h, which computes nothing: a change of a task's state is known
 * only by its arithmetic, so this needs concrete values, flags, vector registers and a heap.
 */
#pragma once

#include "base/intern.h"
#include "runtimes/tokio/x86_decoder.h"

/* The made-up address space. The executable is at 0, and a region is EMULATOR_NEAR each way. */
#define EMULATOR_STACK (1ULL << 40)
#define EMULATOR_THREAD (2ULL << 40)
#define EMULATOR_OBJECT (3ULL << 40)
#define EMULATOR_NEAR (1ULL << 24)

#define EMULATOR_FIRST_ARGUMENT X86_DI
#define EMULATOR_VECTORS 16
#define EMULATOR_VECTOR_WORDS 4

/* An unknown value still has bits, far from any other's, so that it can serve as a pointer. */
struct emulated_value {
    uint64_t bits;
    bool is_known;
};

struct emulator_flags {
    bool is_known, zero, sign, carry, overflow;
};

struct emulator_path {
    uint64_t ip;
    struct emulated_value registers[X86_NO_REGISTER];
    struct emulated_value vectors[EMULATOR_VECTORS][EMULATOR_VECTOR_WORDS];
    struct emulator_flags flags;
    size_t last_write; /* an index plus 1 */
    uint64_t callers;  /* the sum of the return addresses */
};

struct emulator_write {
    uint64_t address;
    unsigned size;
    struct emulated_value value;
    size_t previous; /* on its path, as last_write */
};

enum emulator_action {
    EMULATOR_OTHER,
    EMULATOR_WRITE,
    EMULATOR_SWAP,
    EMULATOR_COMPARE_EXCHANGE,
    EMULATOR_COMPARE,      /* of `place` with `value` */
    EMULATOR_TAKE_ADDRESS, /* of `place` */
    EMULATOR_CALL,         /* of `place` */
};

/* What one instruction did. */
struct emulator_step {
    uint64_t address;
    enum emulator_action action;
    uint64_t place;
    unsigned size;
    struct emulated_value value;        /* that was written, or would have been */
    struct emulated_value arguments[3]; /* of a call */
};

struct emulator {
    /* For the caller to set. */
    bool follows_calls;
    bool takes_one_path; /* no forks: branch on the bits of unknown values */
    struct emulated_value heap_word, thread_word; /* what unwritten memory holds, if not {0} */

    struct emulator_path path; /* the one that took the last step */
    struct emulator_step step;
    VEC(struct emulator_write) writes;
    size_t steps;

    const struct tokio_image *image;
    const struct x86_disassembly *decoded; /* the instruction that is being run */
    VEC(struct emulator_path) waiting;
    size_t next_waiting;
    bool has_path;
    struct intern origins, forks;
};

/* Starts at `ip`, which need not be an entry, with only the stack pointer known. */
void emulator_begin(struct emulator *emulator, const struct tokio_image *image, uint64_t ip);
void emulator_end(struct emulator *emulator);

/* Declares one that ends as it goes out of scope. Initialise it to {0}. */
#define EMULATOR __attribute__((cleanup(emulator_end))) struct emulator

/* Gives registers the constants and places on the stack that the code before `at` puts there. */
void emulator_presume(struct emulator *emulator, const x86_code *code,
                      const struct x86_instruction *at);

/* False once every path has ended, or `steps_max` steps have been taken in all. */
bool emulator_step(struct emulator *emulator, size_t steps_max);

/* The path that took the last step goes no further. */
static inline void emulator_drop_path(struct emulator *emulator)
{
    emulator->has_path = false;
}

static inline void emulator_drop_other_paths(struct emulator *emulator)
{
    emulator->next_waiting = emulator->waiting.count;
}

/* Up to 8 bytes, on that path. */
struct emulated_value emulator_read(struct emulator *emulator, uint64_t address, unsigned size);
void emulator_write(struct emulator *emulator, uint64_t address, unsigned size,
                    struct emulated_value value);

/* If `bits` is a little above an unknown word of memory: where that was read, and how far above. */
bool emulator_origin(const struct emulator *emulator, uint64_t bits, uint64_t *address,
                     uint64_t *offset);

/* A value that differs from every other so far. */
struct emulated_value emulator_unknown(struct emulator *emulator);

/* Makes the flags, the vectors and each register that is not in the set `kept` unknown. */
void emulator_forget_registers(struct emulator *emulator, unsigned kept);

static inline uint64_t emulator_mask(unsigned size)
{
    return size >= X86_WORD ? UINT64_MAX : (1ULL << 8 * size) - 1;
}

static inline struct emulated_value emulator_known(uint64_t bits)
{
    return (struct emulated_value){bits, true};
}

static inline bool emulator_is_near(uint64_t address, uint64_t base)
{
    return address - (base - EMULATOR_NEAR) < 2 * EMULATOR_NEAR;
}
