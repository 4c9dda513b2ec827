/* How BPF programs read the frame of a Go function. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/runtimes/go/x86_prologue.h"
#endif
