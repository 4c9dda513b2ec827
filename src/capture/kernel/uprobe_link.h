/* The kernel's two ways to put a BPF program on a uprobe. libbpf 1.1 has no call for the newer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* BPF_TRACE_UPROBE_MULTI. A program must be loaded with it for uprobe_link_many, and only then. */
#define ATTACH_UPROBE_MULTI 48

struct uprobe_spot {
    uint64_t offset, semaphore_offset, cookie;
};

/* Both fire in process `pid` alone, and return the link's descriptor or a negative errno. */
int uprobe_link_many(int program, pid_t pid, const char *path, const struct uprobe_spot *spots,
                     size_t count);
int uprobe_link_one(int program, pid_t pid, const char *path, const struct uprobe_spot *spot);

/* Can many probes be attached to all threads of a process, and taken off, at once? */
bool uprobe_link_many_works(void);
