/* How BPF programs get at a thread's registers. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86.h"
#endif
