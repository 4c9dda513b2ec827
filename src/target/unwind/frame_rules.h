/* How to find a caller's registers, from .eh_frame and .debug_frame. */
#pragma once

#include "target/proc/process.h"

/* Enough for the procedure linkage table, which has the longest expression in common use. */
#define FRAME_MAX_OPERATIONS 10

/* A DWARF expression. With no operations, the value is unknown. */
struct frame_expression {
    uint8_t count;
    struct frame_operation {
        uint8_t code;
        int32_t operand;
    } operations[FRAME_MAX_OPERATIONS];
};

struct frame_rule {
    bool is_known;
    bool is_outermost;
    bool is_signal;         /* the caller was interrupted, so its address is no return address */
    bool has_frame_pointer; /* fp points at the caller's fp, with the return address above it */
    bool is_leaf_only;      /* valid only for the innermost frame; others go by fp */
    struct frame_expression sp, ip, fp; /* the caller's; its sp is what DWARF calls the CFA */
};

struct frame_rules;

/* What the rules of one process's modules may read into memory together. */
#define FRAME_RULES_BYTES_MAX (256 << 20)

/* The bytes that are read are subtracted from `*budget`, which must outlive the rules. */
struct frame_rules *frame_rules_open(const struct module *module, int root_fd, uint64_t *budget);
void frame_rules_close(struct frame_rules *rules);

/* `address` is in the process. */
struct frame_rule frame_rules_find(struct frame_rules *rules, uint64_t address);

/* False if the rules, at places spread over the code, show frames without a frame pointer. */
bool frame_rules_keep_frame_pointers(struct frame_rules *rules);
