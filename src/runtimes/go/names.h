/* Names for Go code at addresses in the process. They come from its files, so they outlast it. */
#pragma once

#include "base/intern.h"
#include "runtimes/go/files.h"
#include "runtimes/runtime.h"

/* Zeroed but for `files`, it is ready for use. Release it with intern_clear(&texts). */
struct go_names {
    const struct go_files *files;
    struct intern texts; /* all that go_names_locate() has handed out */
};

/* The function that a goroutine with this g.startpc runs: the caller's to free, or NULL. */
char *go_names_start_function(const struct go_names *names, uint64_t pc);

/* Where that function begins, as "worker.go:41". */
char *go_names_start_location(const struct go_names *names, uint64_t pc);

size_t go_names_locate(struct go_names *names, uint64_t pc, struct code_location *locations,
                       size_t capacity);
