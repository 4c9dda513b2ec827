// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* All programs in one object, so that they share the state machine's maps. */

#include "bpf/progs/fiber_scan.bpf.c"
#include "bpf/progs/lifecycle.bpf.c"
#include "bpf/progs/sampler.bpf.c"
#include "bpf/progs/scheduler.bpf.c"
#include "bpf/progs/stack_visit.bpf.c"
#include "bpf/progs/thread_scan.bpf.c"

#include "bpf/runtimes/cats/adapter.bpf.c"
#include "bpf/runtimes/crystal/adapter.bpf.c"
#include "bpf/runtimes/dart/adapter.bpf.c"
#include "bpf/runtimes/go/adapter.bpf.c"
#include "bpf/runtimes/jvm/threads.h"
#include "bpf/runtimes/tokio/adapter.bpf.c"
#include "bpf/runtimes/usdt/adapter.bpf.c"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Hit by fiberprof itself, to time a trap. */
SEC("uprobe")
int empty_probe(struct pt_regs *regs)
{
    return 0;
}

/* The adapters that this run can need, as bits. The verifier passes over the others. */
const volatile __u32 enabled_runtimes;

#define IS_RUNTIME(name) \
    (enabled_runtimes >> RUNTIME_##name & 1 && target->settings.runtime == RUNTIME_##name)

static __always_inline void runtime_current(struct target *target, reader_t reader, __u64 tls,
                                            struct fiber_snapshot *snapshot)
{
#define X(name)           \
    if (IS_RUNTIME(name)) \
        return name##_current(&target->config.name, reader, tls, snapshot);
    RUNTIMES(X)
#undef X
}

static __always_inline void runtime_inspect(struct target *target, reader_t reader, __u64 tls,
                                            struct worker_snapshot *view)
{
#define X(name)           \
    if (IS_RUNTIME(name)) \
        return name##_inspect(&target->config.name, reader, tls, view);
    RUNTIMES(X)
#undef X
}

static __always_inline void runtime_group_key(struct target *target, reader_t reader, __u64 ref,
                                              struct group_key *key)
{
#define X(name)           \
    if (IS_RUNTIME(name)) \
        return name##_group_key(&target->config.name, reader, ref, key);
    RUNTIMES(X)
#undef X
}

static __always_inline __u64 runtime_list(struct target *target, reader_t reader, __u64 *list)
{
#define X(name)           \
    if (IS_RUNTIME(name)) \
        return name##_list(&target->config.name, reader, list);
    RUNTIMES_WITH_LIST(X)
#undef X
    return 0;
}

static __always_inline void runtime_listed(struct target *target, reader_t reader, __u64 list,
                                           __u64 index, struct fiber_snapshot *snapshot)
{
#define X(name)           \
    if (IS_RUNTIME(name)) \
        return name##_listed(&target->config.name, reader, list, index, snapshot);
    RUNTIMES_WITH_LIST(X)
#undef X
}

static __always_inline void runtime_resting(struct target *target, reader_t reader, __u64 tls,
                                            __u64 ref, struct stack_registers *registers)
{
#define X(name)           \
    if (IS_RUNTIME(name)) \
        return name##_resting(&target->config.name, reader, tls, ref, registers);
    RUNTIMES_WITH_RESTING(X)
#undef X
}

static __always_inline __u32 runtime_labels(struct target *target, reader_t reader, __u64 ref,
                                            struct stack_label *labels)
{
#define X(name)           \
    if (IS_RUNTIME(name)) \
        return name##_labels(&target->config.name, reader, ref, labels);
    RUNTIMES_WITH_LABELS(X)
#undef X
    return 0;
}
