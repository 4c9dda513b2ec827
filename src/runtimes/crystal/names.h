/* Crystal's symbols as people write them. */
#pragma once

#include "base/intern.h"
#include "runtimes/runtime.h"
#include "target/symbols/symbols.h"

/* Zeroed but for `process`, it is ready. */
struct crystal_names {
    const struct process *process;
    struct symbols *symbols; /* NULL until needed */
    struct intern texts;
    struct symbol mended;
};

void crystal_names_free(struct crystal_names *names);

/* As symbols_find(). */
const struct symbol *crystal_names_find(struct crystal_names *names, uint64_t address);

/* As an adapter's locate(). */
size_t crystal_names_locate(struct crystal_names *names, uint64_t address,
                            struct code_location *frames, size_t capacity);

/* Is the code there part of a method of this name, in any class, inlined or not? */
bool crystal_names_is_in(struct crystal_names *names, uint64_t address, const char *method);

/* "file.cr:line" of the block at `address`, the caller's to free; or NULL. */
char *crystal_names_block(struct crystal_names *names, uint64_t address);

/* "Channel(Int32)#send" for "*Channel(Int32)@Channel(T)#send<Int32>:Channel(Int32)", and
 * "->file.cr:7" for a proc. Others stay as they are. The caller's to free. */
char *crystal_demangle(const char *symbol);

/* "send" in "Channel(Int32)#send". */
const char *crystal_method_name(const char *demangled);
