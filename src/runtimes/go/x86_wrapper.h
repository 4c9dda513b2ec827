/* Telling from its code whether a closure does no more than call a function that it was given. */
#pragma once

#include "bpf/abi/runtimes/go.h"
#include "runtimes/go/pclntab.h"

/* If it does, this fills `wrapper`, with `entry` as an address in the file. */
bool go_x86_is_wrapper(const struct go_moduledata *module, const struct go_function *function,
                       struct go_wrapper *wrapper);
