/* Source positions and inlined calls, from DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "target/symbols/symbols.h"

struct source_lines;

struct source_lines *source_lines_open(Dwarf *dwarf);
void source_lines_close(struct source_lines *lines);

/* Fills the frames for an address in the file, the innermost first, and returns how many. Their
 * names are still mangled, and NULL where DWARF has none. */
size_t source_lines_find(struct source_lines *lines, uint64_t address,
                         struct symbol_frame frames[SYMBOL_MAX_FRAMES]);
