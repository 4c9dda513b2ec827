/*
 * A user stack, rebuilt from what was captured with a sample. It never reads the live process.
 *
 * Capture three things with each sample:
 *  - the user registers;
 *  - the frame-pointer chain: from fp, each return address [fp + 8] as fp = [fp] is followed;
 *  - the top unwinder_copy_bytes() of the stack, or as much of that as is mapped.
 *
 * Neither of the last two is enough alone. The chain reaches any depth, but skips the caller of a
 * function that has no frame, such as memcpy, and is noise in code that uses fp for data. So frames
 * are unwound by .eh_frame or .debug_frame while the copy lasts, by frame pointer in code that has
 * neither, and along the chain beyond the copy if unwinding has met up with it.
 */
#pragma once

#include "target/proc/process.h"

enum {
    /* Frame pointers will do. The few words are optional, and find the caller of a leaf. */
    UNWIND_COPY_LEAF = 64,
    /* The program has frame pointers, and the copy gets us out of libraries that have none. */
    UNWIND_COPY_LIBRARY = 4096,
    /* Up to the end of the thread's stack. */
    UNWIND_COPY_ALL = 262144,
};

struct unwind_input {
    uint64_t ip, sp, fp;
    const void *stack; /* the bytes from sp upwards */
    size_t stack_size;
    const uint64_t *chain; /* without ip, which bpf_get_stack() puts first */
    size_t chain_count;
    bool is_chain_cut; /* it filled its buffer */
    bool has_holes;    /* a zero in the copy may stand for what could not be read */
};

struct unwind_result {
    size_t count;
    bool is_truncated; /* outer frames are missing */
};

struct unwinder;

/* Call it while the process lives, and again after an exec. `process` must outlive the result. */
struct unwinder *unwinder_open(const struct process *process);
void unwinder_close(struct unwinder *unwinder);

/* One of the UNWIND_COPY values. Ask again when modules have been loaded. */
size_t unwinder_copy_bytes(struct unwinder *unwinder);

/* Fills `addresses`, the innermost first. Each lies within its call instruction, ready for
 * symbols_find(). A stack that the C library started ends in the function that called the program's
 * own, because the chain ends there too and equal stacks should look equal. */
struct unwind_result unwind(struct unwinder *unwinder, const struct unwind_input *input,
                            uint64_t *addresses, size_t capacity);

struct unwind_registers {
    uint64_t ip, sp, fp;
};

/* Code with frames that only its runtime understands. */
struct unwind_border {
    uint64_t start, end;
    struct unwind_registers reached; /* its innermost frame; ip is 0 if none was reached */
};

/* As unwind(), but leaves off before the first frame within `border` that the copy leads to. */
struct unwind_result unwind_to(struct unwinder *unwinder, const struct unwind_input *input,
                               struct unwind_border *border, uint64_t *addresses, size_t capacity);

/* False if the word at `address` lies outside the copy. */
bool unwind_read_word(const struct unwind_input *input, uint64_t address, uint64_t *word);

/* Finds which link of the chain lies at `fp`, by following the chain through the copy. */
bool unwind_find_link(const struct unwind_input *input, uint64_t fp, size_t *index);
