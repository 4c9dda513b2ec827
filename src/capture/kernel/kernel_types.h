/*
 * The part of the kernel's BTF that one BPF object needs, found in a single pass. Given the whole,
 * libbpf goes through its 100,000 types again for each struct that it relocates, and each hook.
 */
#pragma once

#include "base/intern.h"

struct btf;

/* Writes to `fd`, as BTF, the kernel's structs that `own` has by name. Sets ids[i] to the id of the
 * kernel's typedef or function that is number i in `names`, which all begin with b. Returns 0, or a
 * negative errno. */
int kernel_types_extract(const struct btf *own, int fd, const struct intern *names, uint32_t *ids);
