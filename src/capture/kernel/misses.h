/* The kernel skips a BPF program that is already running on the same CPU, and only counts that. */
#pragma once

#include <stdint.h>

struct bpf_object;
struct bpf_program;

/* The sum of recursion_misses over the object's loaded programs, except `ignored` if given. */
uint64_t misses_count(const struct bpf_object *object, const struct bpf_program *ignored);
