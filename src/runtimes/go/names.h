/* Names for Go code at addresses in the process. They come from its files, so they outlast it. */
#pragma once

#include "runtimes/go/files.h"
#include "runtimes/runtime.h"

/* As an adapter's name_group(), for the function that a goroutine with this g.startpc runs. */
char *go_names_start(const struct go_files *files, uint64_t pc, char **location);

size_t go_names_locate(struct go_files *files, uint64_t pc, struct code_location *locations,
                       size_t capacity);
