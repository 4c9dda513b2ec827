/* The runtimes, in the order in which a process is tried against them. */
#pragma once

#include "bpf/abi/runtimes/cats.h"
#include "bpf/abi/runtimes/crystal.h"
#include "bpf/abi/runtimes/dart.h"
#include "bpf/abi/runtimes/go.h"
#include "bpf/abi/runtimes/jvm.h"
#include "bpf/abi/runtimes/tokio.h"
#include "bpf/abi/runtimes/usdt.h"

#define RUNTIMES(X) X(usdt) X(go) X(dart) X(cats) X(jvm) X(crystal) X(tokio)

enum runtime_id {
    RUNTIME_NONE,
#define X(name) RUNTIME_##name,
    RUNTIMES(X)
#undef X
    RUNTIME_COUNT,
};

union runtime_config {
#define X(name) struct name##_config name;
    RUNTIMES(X)
#undef X
};
