/* The thread-local variables of a library. bpf/abi/tls.h tells how they are reached. */
#pragma once

#include "bpf/abi/tls.h"
#include "target/proc/process.h"

/* Each slot through which the file reaches its own variables, with an address in the file. */
typedef void tls_visit(const struct tls_slot *slot, void *context);
void tls_each_slot(const struct elf_file *file, tls_visit *visit, void *context);

/* The surest of them, with an address in the process. It reads only files, so the library need not
 * be relocated yet. TLS_PROGRAM for the program, and for a library that has no variables. */
struct tls_slot tls_find(const struct process *process, const struct module *module);

/* tls_base(), from the process's memory. */
uint64_t tls_read_base(const struct process *process, const struct tls_slot *slot,
                       uint64_t thread_pointer);
