/* runtime.firstmoduledata: the linker's index of the tables in a Go program, library or plugin. */
#pragma once

#include "base/error.h"
#include "runtimes/go/image.h"

#define GO_MOVING_WORDS 24

struct go_range {
    uint64_t start, end;
};

struct go_moduledata {
    const struct elf_file *elf;
    struct go_image *image;
    bool has_start_lines; /* the pclntab's format since 1.20 */
    uint32_t function_count;
    /* The parts of the pclntab. */
    uint64_t function_names, unit_files, file_names, pc_tables, functions;
    uint64_t funcdata; /* go:func.* */
    struct go_range text, bss;
    /* The fields after `bss`. Releases move them about, so each is told by what it points to. */
    uint64_t moving_words[GO_MOVING_WORDS];
};

/* Fails unless one is found that agrees with the pclntab that it points to. */
int go_moduledata_find(struct go_image *image, struct go_moduledata *module, struct error *error);

static inline bool go_range_holds(struct go_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}
