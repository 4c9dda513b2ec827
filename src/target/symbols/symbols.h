/*
 * Names for addresses in a process: from ELF symbols, DWARF, the perf map of a JIT compiler, the
 * vDSO and the kernel. Each source is read when first needed, and none needs the process alive.
 * Results are not cached, so ask once for each address. All strings are untrusted.
 */
#pragma once

#include "target/proc/process.h"

#define SYMBOL_MAX_FRAMES 32

struct symbol_frame {
    const char *function; /* demangled */
    const char *file;     /* NULL if unknown */
    int line;
};

struct symbol {
    const struct module *module; /* NULL for the kernel and for generated code */
    bool is_kernel;
    /* If false, the name is like "libz.so.1+0x4970". The offset is that of the function's start, if
     * .eh_frame gives it, so that the function's samples add up. */
    bool is_known;
    const char *bare_name; /* DWARF's name for the outermost frame, or NULL */
    size_t frame_count;    /* at least 1 */
    struct symbol_frame frames[SYMBOL_MAX_FRAMES]; /* the innermost inlined call first */
};

struct symbols;

/* Call it while the process lives, and again after an exec. `process` must outlive the result. */
struct symbols *symbols_open(const struct process *process);
void symbols_close(struct symbols *symbols);

/* Takes in what a JIT compiler has named since. Call it before each batch of addresses. */
void symbols_refresh(struct symbols *symbols);

/* For a return address pass one less, as unwind() does, to get the line of the call.
 * The result lasts until the next call on `symbols`. */
const struct symbol *symbols_find(struct symbols *symbols, uint64_t address);
