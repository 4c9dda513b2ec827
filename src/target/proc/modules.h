/* The ELF files that a process has mapped as code. */
#pragma once

#include "base/memory.h"
#include "target/elf/elf_file.h"
#include "target/proc/maps.h"

#define MODULES_MAX 4096

/* Of all the files together: sparse ones cost their owner nothing, and us their full size. */
#define MODULES_TABLE_MB_MAX 1024

/* An ELF file with code mapped in the process. It stays open after it is unloaded or deleted. */
struct module {
    char *path; /* as the process sees it: for people, not for open() */
    struct elf_file *elf;
    uint64_t bias;        /* address in the process minus address in the file */
    uint64_t start, end;  /* of its code in the process */
    uint64_t file_offset; /* of `start` */
    bool is_executable;   /* the program itself, not a library */
    bool is_remapped;     /* a part of another module's code, mapped once more, as V8 does */
    /* The first module of the same file, or NULL if this is it. A uprobe is in all of them. */
    const struct module *original;
    struct file_identity file;
    uint64_t start_in_file;            /* 0 unless it was appended to the program */
    uint64_t mapped_start, mapped_end; /* of the mapping in which it was found */
};

/* A VEC that only ever grows, and in which a module never moves. Zeroed, it is empty. */
struct modules {
    struct module **items;
    size_t count, capacity;
    uint64_t table_bytes;
    bool is_overfull; /* a file would have exceeded MODULES_TABLE_MB_MAX, so no more are taken */
    bool has_sought_appended;
};

/* Appends those that are new. `dir` is the process's in /proc, and `entry` is where it starts. */
void modules_scan(struct modules *modules, int dir, uint64_t entry);
void modules_close(struct modules *modules);
/* Takes NULL too. */
void module_free(struct module *module);

/* In any loaded segment. */
bool module_has_address(const struct module *module, uint64_t address);

/* The newest that has `address`, or NULL. */
const struct module *modules_at(const struct modules *modules, uint64_t address);
