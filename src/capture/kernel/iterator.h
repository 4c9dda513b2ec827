/* A BPF program that is run once for each thread of a process. */
#pragma once

#include <sys/types.h>

struct bpf_link;
struct bpf_program;

/* Release it with bpf_link__destroy. NULL, with errno set, if it fails. */
struct bpf_link *iterator_attach(struct bpf_program *program, pid_t pid);

/* Returns once every thread has been visited: 0, or a negative errno. */
int iterator_run(const struct bpf_link *link);
