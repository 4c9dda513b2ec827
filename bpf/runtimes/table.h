/* The runtimes, in the order in which a process is tried against them. */
#pragma once

#include "bpf/runtimes/go_abi.h"
#include "bpf/runtimes/usdt_abi.h"

#define RUNTIMES(X) X(usdt) X(go)

enum runtime_id {
    RUNTIME_NONE,
#define X(name) RUNTIME_##name,
    RUNTIMES(X)
#undef X
};

union runtime_config {
#define X(name) struct name##_config name;
    RUNTIMES(X)
#undef X
};
