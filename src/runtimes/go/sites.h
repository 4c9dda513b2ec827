/* The instructions at which Go's scheduler moves a goroutine from one state to another. */
#pragma once

#include "runtimes/go/moduledata.h"
#include "runtimes/runtime.h"

/* Fills the runtime's sites, and adds the abilities that they give. */
int go_sites_find(const struct go_moduledata *module, const struct module *executable,
                  const struct runtime_options *options, struct runtime *runtime,
                  struct error *error);
