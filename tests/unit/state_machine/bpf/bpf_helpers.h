/* Stands in for libbpf's header, so that BPF source compiles as ordinary C. See fake_kernel.c. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "vmlinux/vmlinux.h"

#define SEC(name)
#define __noinline
#undef __always_inline
#define __always_inline inline
#define barrier_var(variable) ((void)(variable))

#define __uint(name, value) int(*name)[value]
#define __type(name, type) __typeof__(type) *name
#define __array(name, type) __typeof__(type) *name[1]

static void *bpf_map_lookup_elem(void *definition, const void *key);
static long bpf_map_update_elem(void *definition, const void *key, const void *value, __u64 flags);
static long bpf_map_delete_elem(void *definition, const void *key);
static void *bpf_task_storage_get(void *map, struct task_struct *task, void *value, __u64 flags);
static struct task_struct *bpf_get_current_task_btf(void);
static __u64 bpf_ktime_get_ns(void);

#define bpf_task_storage_delete(map, task) bpf_map_delete_elem(map, &(task)->pid)
#define bpf_get_current_pid_tgid() bpf_get_current_task_btf()->pid
#define bpf_probe_read_kernel(out, size, from) memcpy(out, from, size)
#define bpf_get_prandom_u32() ((__u32)mrand48())
#define bpf_get_smp_processor_id() (~0U)
#define bpf_loop(count, step, context, flags)                                      \
    ({                                                                             \
        for (__u32 step_ = 0; step_ < (count) && !(step)(step_, context); step_++) \
            ;                                                                      \
        0L;                                                                        \
    })

/* A doorbell that nobody answers. */
#define bpf_ringbuf_output(...) ({ 0L; })

/* For traces, stacks and real adapters, none of which is turned on. */
#define NOT_CALLED(type) (abort(), (type)0)
#define bpf_copy_from_user_task(...) NOT_CALLED(long)
#define bpf_probe_read_user(...) NOT_CALLED(long)
#define bpf_get_attach_cookie(...) NOT_CALLED(__u64)
#define bpf_get_stack(...) NOT_CALLED(long)
#define bpf_ringbuf_query(...) NOT_CALLED(__u64)
#define bpf_ringbuf_reserve(...) NOT_CALLED(void *)
#define bpf_ringbuf_submit(...) abort()
#define bpf_send_signal(...) NOT_CALLED(long)
#define bpf_map_pop_elem(...) NOT_CALLED(long)
#define bpf_tail_call(...) abort()
