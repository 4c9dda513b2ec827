/* The offsets of fields in the runtime's g, m and p, from its own type descriptors. */
#pragma once

#include "base/error.h"
#include "bpf/abi/runtimes/go.h"
#include "runtimes/go/moduledata.h"

/* Fills the g_, m_ and p_ members, and corrects labels_form. */
int go_types_find_offsets(const struct go_moduledata *module, struct go_config *config,
                          struct error *error);

#define GO_G_BYTES_MAX 4096

/* The further offsets that it takes to list goroutines and threads. */
struct go_layout {
    __u32 g_bytes;
    __u32 g_syscallsp, g_syscallpc, g_gopc;
    __u32 g_parent_goid; /* 0 up to 1.20, which has none */
    __u32 m_g0, m_alllink, m_mstartfn;
};

int go_types_find_layout(const struct go_moduledata *module, struct go_layout *layout,
                         struct error *error);
