/* The files that a process has mapped as code, or shared. `dir` is its directory in /proc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct file_identity {
    uint64_t device, inode;
};

struct code_mapping {
    uint64_t start, end;
    uint64_t offset;
    struct file_identity file;
    const char *path; /* lasts until the visit returns */
};

typedef void maps_visit(const struct code_mapping *mapping, void *context);

/* Visits the file mappings that have `permission`, 'x' or 's', in order of address. */
void maps_each(int dir, char permission, maps_visit *visit, void *context);

/* Opens the very file that is mapped, even if its path now leads elsewhere. -1 if it cannot. */
int maps_open_file(int dir, const struct code_mapping *mapping);

/* Likewise for a file that no path leads to. Sets errno. */
int maps_open_shared(int dir, const struct code_mapping *mapping);
