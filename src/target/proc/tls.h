/* Another process's thread-local variables. bpf/abi/tls.h tells how they are reached. */
#pragma once

#include "bpf/abi/tls.h"
#include "target/proc/process.h"

/* Each slot through which the file reaches its own variables, with an address in the file. */
typedef void tls_visit(const struct tls_slot *slot, void *context);
void tls_each_slot(const struct elf_file *file, tls_visit *visit, void *context);

/* The slot of the best kind, with an address in the process. It reads only files, so the library
 * need not be relocated yet. TLS_PROGRAM for the program, and for a library that has no variables.
 */
struct tls_slot tls_find(const struct process *process, const struct module *module);

/* tls_base(), from the process's memory. */
uint64_t tls_read_base(const struct process *process, const struct tls_slot *slot,
                       uint64_t thread_pointer);

/* The thread pointer of a thread, by its id in our namespace, without stopping it. 0 if it cannot
 * be found, as with a C library other than glibc. */
uint64_t thread_pointer_of(const struct process *process, pid_t tid);
