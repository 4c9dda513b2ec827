/* What the parts of the Go adapter's BPF half share. */
#pragma once

#include "bpf/core/adapter.h"

/* A zero that is opaque to the verifier. With a known 0 it would verify each count separately, or
 * on Linux 6.1 assume that a bpf_loop callback runs only once. */
__u32 go_zero;

/* For the loops that find a goroutine's group. The key's text is their scratch space. */
struct go_key_search {
    struct go_config *config;
    reader_t reader;
    struct group_key *key;
    union {
        __u64 g;
        __u64 entries; /* of its labels */
    };
};

/* The g that a thread is on, or 0. A library's slot is known only once it has been relocated. */
static __always_inline __u64 go_thread_g(struct go_config *config, reader_t reader, __u64 tls)
{
    if (!config->tls_offset)
        config->tls_offset = PEEK(reader, __s32, config->tls_offset_address);
    return config->tls_offset ? PEEK(reader, __u64, tls + config->tls_offset) : 0;
}

/* Signal handlers and the scheduler run on a g of their own, so go by way of the m. */
static __always_inline __u64 go_m(struct go_config *config, reader_t reader, __u64 tls)
{
    __u64 g = go_thread_g(config, reader, tls);

    return g ? PEEK(reader, __u64, g + config->g_m) : 0;
}
