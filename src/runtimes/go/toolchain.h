#pragma once

#include "target/proc/modules.h"

/* Is it the go command, or one of the tools that come with it: the compiler, the linker, vet? */
bool go_is_build_tool(const struct module *executable);
