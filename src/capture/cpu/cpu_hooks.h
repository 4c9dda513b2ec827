/* The CPU audit's BPF programs, and the record that they keep of each thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "bpf/abi/cpu_audit.h"

struct cpu_hooks_status {
    uint32_t slot_count; /* in use, now or earlier */
    bool has_queue_clock, has_steal_clock, has_irq_clock;
};

/* On return every thread of the process has a slot. */
struct cpu_hooks *cpu_hooks_attach(pid_t pid, size_t thread_count, struct error *error);
void cpu_hooks_free(struct cpu_hooks *hooks);

struct cpu_hooks_status cpu_hooks_status(const struct cpu_hooks *hooks);
uint64_t cpu_hooks_lost_events(const struct cpu_hooks *hooks);
struct audit_record cpu_hooks_read(const struct cpu_hooks *hooks, uint32_t slot);

static inline bool cpu_hooks_is_alive(const struct audit_record *record)
{
    return record->state == AUDIT_ON_CPU || record->state == AUDIT_OFF_CPU;
}

/* Gives back the slot of a dead thread. */
void cpu_hooks_recycle(struct cpu_hooks *hooks, uint32_t slot);
