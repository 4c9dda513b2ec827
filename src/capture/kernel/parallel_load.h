/*
 * Loading a BPF object with several of its programs in the verifier at once. libbpf links and
 * relocates them, but would verify them in turn. The caller has blocked all signals, since one
 * would make the verifier give up.
 */
#pragma once

#include <stddef.h>

struct parallel_load {
    struct bpf_object *object;
    int types_fd;
};

/* As bpf_object__open_mem, with every program turned off. Each int here is 0 or a negative errno.
 */
int parallel_open(struct parallel_load *load, const void *elf, size_t size, const char *name);

/* As bpf_object__load. Unless an earlier step's `result` is 0, it only cleans up and returns that.
 */
int parallel_load(struct parallel_load *load, int result);
