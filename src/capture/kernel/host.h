/* What this machine must allow, found by trying it. */
#pragma once

#include <errno.h>
#include <linux/bpf.h>

#include "base/error.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define KERNEL_BTF_TOO_NEW EBADMSG /* as an errno, which bpf(2) never gives */

/* Each is 0, or -1 with the cause and the fix. */
int host_check_privilege(struct error *error);
int host_check_btf(struct error *error);
int host_check_uprobes(struct error *error);

/* The checks that every BPF program needs. libbpf is silent from then on, unless FIBERPROF_DEBUG is
 * set. */
int host_prepare_to_load(struct error *error);

/* The least program that the verifier accepts. */
extern struct bpf_insn host_return_zero[2];

/* The perf event type of uprobes, or -1. */
int host_uprobe_type(void);

/* Fails with what to do about an errno that a BPF call gave. */
int host_fail(struct error *error, const char *action, int code);
