/* What is needed to walk the memory of a live Go process. */
#pragma once

#include "runtimes/go/files.h"
#include "runtimes/go/globals.h"
#include "runtimes/go/types.h"
#include "target/proc/process.h"

struct go_view {
    const struct process *process;
    const struct go_files *files;
    const struct go_file *file; /* that of the runtime */
    const struct go_config *config;
    struct go_layout layout;
    const char (*reasons)[GO_WAIT_REASON_MAX];
};

/* 0 if `base` is 0, or the word cannot be read. */
static inline uint64_t go_view_word(const struct go_view *view, uint64_t base, uint32_t offset)
{
    return base ? process_read_word(view->process, base + offset) : 0;
}
