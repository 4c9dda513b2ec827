/*
 * A dry run of an executable's code on made-up data, to see what it would do. Tokio is generic and
 * much inlined, so its code has no fixed shape, but its behaviour is the same in every build.
 * Instructions are only interpreted. A branch on what is unknown is taken both ways, in turns.
 */
#pragma once

#include "arch/x86/code.h"
#include "base/intern.h"
#include "runtimes/tokio/image.h"

/* The made-up address space. The executable is at 0. */
#define TRIAL_STACK (1ULL << 40)
#define TRIAL_THREAD (2ULL << 40)
#define TRIAL_OBJECT (3ULL << 40)
#define TRIAL_NEAR (1ULL << 24)

#define TRIAL_VECTORS 16
#define TRIAL_VECTOR_WORDS 4

/* What is unknown still has bits, far from any other's, so that it can serve as a pointer. */
struct trial_value {
    uint64_t bits;
    bool is_known;
};

struct trial_flags {
    bool is_known, zero, sign, carry, overflow;
};

struct trial_path {
    uint64_t ip;
    struct trial_value registers[X86_NO_REGISTER];
    struct trial_value vectors[TRIAL_VECTORS][TRIAL_VECTOR_WORDS];
    struct trial_flags flags;
    size_t last_write; /* an index plus 1 */
    uint64_t callers;  /* the sum of the return addresses */
};

struct trial_write {
    uint64_t address;
    unsigned size;
    struct trial_value value;
    size_t previous; /* on its path, as last_write */
};

enum trial_action {
    TRIAL_OTHER,
    TRIAL_WRITE,
    TRIAL_SWAP,
    TRIAL_COMPARE_EXCHANGE,
    TRIAL_TAKE_ADDRESS, /* of `place` */
    TRIAL_CALL,         /* of `place` */
};

/* What one instruction did. */
struct trial_step {
    uint64_t address;
    enum trial_action action;
    uint64_t place;
    unsigned size;
    struct trial_value value;        /* that was written, or would have been */
    struct trial_value arguments[3]; /* of a call */
};

struct trial {
    /* For the caller to set. */
    bool follows_calls;
    bool takes_one_path;                       /* it goes by the bits of what is unknown */
    struct trial_value heap_word, thread_word; /* what fills each, unless it is unknown and 0 */

    struct trial_path path; /* the one that took the last step */
    struct trial_step step;
    VEC(struct trial_write) writes;
    size_t steps;

    const struct tokio_image *image;
    const cs_insn *instruction; /* that is being run */
    VEC(struct trial_path) waiting;
    size_t next_waiting;
    bool has_path;
    struct intern origins, forks;
};

/* At the entry of a function or anywhere else, with only the stack pointer known. */
void trial_begin(struct trial *trial, const struct tokio_image *image, uint64_t ip);
void trial_end(struct trial *trial);

/* Gives registers the constants and places on the stack that the code before `at` puts there. */
void trial_presume(struct trial *trial, const x86_code *code, const struct x86_instruction *at);

/* False once every path has ended, or `steps_max` steps have been taken in all. */
bool trial_step(struct trial *trial, size_t steps_max);

/* The path that took the last step goes no further. */
void trial_drop_path(struct trial *trial);

/* Up to 8 bytes, on that path. */
struct trial_value trial_read(struct trial *trial, uint64_t address, unsigned size);
void trial_write(struct trial *trial, uint64_t address, unsigned size, struct trial_value value);

/* If `bits` is a little above an unknown word of memory: where that was read, and how far above. */
bool trial_origin(const struct trial *trial, uint64_t bits, uint64_t *address, uint64_t *offset);

static inline struct trial_value trial_known(uint64_t bits)
{
    return (struct trial_value){bits, true};
}

static inline bool trial_is_near(uint64_t address, uint64_t base)
{
    return address - (base - TRIAL_NEAR) < 2 * TRIAL_NEAR;
}
