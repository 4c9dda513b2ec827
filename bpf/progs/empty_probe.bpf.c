// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* A probe that does nothing, to time a trap. And the licence, which each object states once. */

#include "bpf/core/adapter.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("uprobe")
int empty_probe(struct pt_regs *regs)
{
    return 0;
}
