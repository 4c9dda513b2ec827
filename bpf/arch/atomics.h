/* Access to memory that other CPUs, or user space, use at the same time. */
#pragma once

#include <bpf/bpf_helpers.h>

#define ONCE(lvalue) (*(volatile __typeof__(lvalue) *)&(lvalue))

/* atomic_add orders nothing else. An atomic whose result is used is a full barrier. */
#define atomic_add(lvalue, n) ((void)__sync_fetch_and_add(&(lvalue), n))
#define atomic_swap_if(lvalue, old, new) (__sync_val_compare_and_swap(&(lvalue), old, new) == (old))

/* As atomic_thread_fence(memory_order_acq_rel). BPF has no fence, and no load-acquire or
 * store-release before Linux 6.15. x86 needs none; elsewhere an atomic on the stack serves. */
#ifdef __TARGET_ARCH_x86
#define fence() barrier()
#else
#define fence() ((void)__sync_val_compare_and_swap(&(long){0}, 0, 0))
#endif

#define load_acquire(lvalue)                       \
    ({                                             \
        __typeof__(lvalue) loaded_ = ONCE(lvalue); \
        fence();                                   \
        loaded_;                                   \
    })
#define store_release(lvalue, value) \
    ({                               \
        fence();                     \
        ONCE(lvalue) = (value);      \
    })
