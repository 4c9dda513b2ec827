/* HotSpot's frames on x86-64, and how much of one is on the stack in a prologue or an epilogue. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In words from an interpreted frame's last_sp. frame_x86.hpp lists them, and the tables do not. */
enum {
    METHOD_SLOT = -1,
    LOCALS_SLOT = -5,
    BYTECODE_SLOT = -6,
    LOWEST_SLOT = -7,
};

/* Where the return address can be in a stub that does not tell its frame's size. Before all but the
 * first, the stub has pushed bp. */
#define STUB_RETURN_PLACES(frame) (frame)->sp, (frame)->sp + 8, (frame)->fp + 8

/* Before and after the address of an instruction in an epilogue. */
#define EDGE_BEFORE_BYTES 7
#define EDGE_AFTER_BYTES 4

struct frame_edge {
    uint64_t bytes;    /* from sp to the return address */
    bool has_saved_fp; /* just below the return address; otherwise bp is still the caller's */
};

/* After running the first `size` bytes of a prologue. False if they are not like one. */
bool frame_edge_in_prologue(const uint8_t *code, size_t size, uint64_t frame_bytes,
                            struct frame_edge *edge);

/* False if the instruction is not in an epilogue, or the frame is still whole. */
bool frame_edge_in_epilogue(const uint8_t code[EDGE_BEFORE_BYTES + EDGE_AFTER_BYTES],
                            struct frame_edge *edge);

/* Where the call that ends with these bytes, at `address`, goes; 0 if that is not in the code. */
#define CALL_BYTES 13
uint64_t frame_edge_call_target(const uint8_t code[CALL_BYTES], uint64_t address);
