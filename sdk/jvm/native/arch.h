/* System calls without a C library. */
#pragma once

#ifdef __x86_64__
#include "sdk/jvm/native/x86_syscall.h"
#endif
