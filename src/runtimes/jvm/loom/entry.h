/* The offset of JavaThread::_cont_entry, from HotSpot's stubs: its tables lack it before JDK 26. */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

/* How the name of their blob begins. */
#define JVM_CONTINUATION_STUBS "StubRoutines (continuation"

/* -1 unless the stubs agree on one. */
int64_t jvm_find_entry_offset(const struct hotspot *vm);
