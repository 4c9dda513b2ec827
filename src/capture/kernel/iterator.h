/* A BPF program that is run once for each thread of a process. */
#pragma once

#include <sys/types.h>

/* The link's descriptor; negative, with errno set, if it fails. */
int iterator_attach(int program, pid_t pid);

/* Returns once every thread has been visited: 0, or a negative errno. */
int iterator_run(int link);
