/* A running process, seen from outside: its files and its memory. Nothing here changes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"
#include "target/elf_file.h"

/* An ELF file with code mapped in the process. It stays open after it is unloaded or deleted. */
struct module {
    char *path; /* as the process sees it: for people, not for open() */
    struct elf_file *elf;
    uint64_t bias;        /* address in the process minus address in the file */
    uint64_t start, end;  /* of its code in the process */
    uint64_t file_offset; /* of `start` */
    bool is_executable;   /* the program itself, not a library */
};

struct process {
    pid_t pid;
    int pidfd; /* readable once the process has ended */
    char command[64];
    VEC(struct module *) modules; /* only ever grows, and a module never moves */
};

/* Opens the process and its modules, in whatever namespaces it lives. */
struct process *process_open(pid_t pid, struct error *error);
void process_close(struct process *process);

/* Appends the modules loaded since the last scan, and returns how many. */
size_t process_scan_modules(struct process *process);

/* The newest module with any loaded segment at `address`, or NULL. */
const struct module *process_module_at(const struct process *process, uint64_t address);

bool process_has_ended(const struct process *process);

/* It goes on without its main thread. The kernel puts probes into that thread's memory, so it
 * accepts new ones for such a process, and places none. */
bool process_has_lost_main_thread(const struct process *process);

/* False unless all `size` bytes were read. */
bool process_read(const struct process *process, uint64_t address, void *out, size_t size);

/* Reads a C string, cut to fit. Once the process has ended, constants still come from its files. */
bool process_read_string(const struct process *process, uint64_t address, char *out, size_t size);

/* CPU time used by all its threads so far, or -1 once that is gone. */
int64_t process_cpu_ns(const struct process *process);

/* The tightest CPU quota on its cgroup or any parent (v1 or v2), in cores; 0 if there is none. */
double process_cpu_quota(const struct process *process);
