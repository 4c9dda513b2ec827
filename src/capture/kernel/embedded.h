/* The BPF objects that bpf/bpf.mk builds, which lie compressed in our own file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/abi/runtimes.h"

const char *embedded_name(enum runtime_id runtime);

/* The bytes of the ELF file, for the caller to free. */
void *embedded_unpack(enum runtime_id runtime, bool is_recording, size_t *size);
