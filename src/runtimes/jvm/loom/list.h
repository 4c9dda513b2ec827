/* Every carrier and virtual thread, for dumps. */
#pragma once

#include "runtimes/jvm/loom/jvm.h"

int jvm_list(struct runtime *runtime, struct listing *listing, struct error *error);
