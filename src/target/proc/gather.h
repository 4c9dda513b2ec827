/* Reading many small pieces of a process's memory with few system calls. */
#pragma once

#include "target/proc/process.h"

struct piece {
    uint64_t address;
    size_t size; /* 0 to have it skipped */
    void *out;
    bool is_read;
};

/* Pieces may come in any order, and overlap. No page is touched that holds none of them. */
void gather(const struct process *process, struct piece *pieces, size_t count);
