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

/* Those whose BPF half has each optional part of bpf/core/adapter.h. */
#define RUNTIMES_WITH_LIST(X) X(go) X(crystal)
#define RUNTIMES_WITH_RESTING(X) X(go) X(jvm) X(crystal)
#define RUNTIMES_WITH_LABELS(X) X(go) X(dart)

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
