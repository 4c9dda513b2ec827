/* The architecture's constants, for BPF and for user space alike. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "bpf/abi/x86.h"
#else
#error "fiberprof has not been ported to this architecture"
#endif
