/* A dump from a process's memory. It needs no BPF, and shares nothing with a session. */
#pragma once

#include "model/dump/dump.h"
#include "runtimes/runtime.h"

enum dumper_result {
    DUMPER_FAILED = -1,
    DUMPER_DONE,
    DUMPER_CANNOT_LIST, /* the runtime has to be watched instead; `dump` is untouched */
};

/* Once `is_interrupted` says so, the rest count as unread. */
enum dumper_result dumper_read(pid_t pid, struct runtime_options options,
                               bool (*is_interrupted)(void), struct dump *dump,
                               struct error *error);
