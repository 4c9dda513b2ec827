/*
 * Loading a BPF object with all its programs in the verifier at once, each on a thread. libbpf
 * would take them in turn, and an object for each thread would parse the kernel's BTF each time.
 */
#pragma once

#include <stddef.h>

struct bpf_object;

/* As bpf_object__open_mem, with every program turned off. */
struct bpf_object *parallel_open(const void *elf, size_t size, const char *name);

/* As bpf_object__load. */
int parallel_load(struct bpf_object *object);
