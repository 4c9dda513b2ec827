/* The decoder and the emulator. */
#pragma once

#ifdef __x86_64__
#include "runtimes/tokio/x86_emulator.h"
#endif
