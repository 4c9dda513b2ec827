/* From a decoded instruction to the site of a probe. */
#pragma once

#include "arch/x86/code.h"
#include "runtimes/runtime.h"

/* Sets `module`, `offset` and `is_stepped`. False if `at` is NULL, or the kernel would refuse. */
static inline bool probe_site_place(struct probe_site *site, const struct module *module,
                                    const struct x86_instruction *at)
{
    if (!at || at->probe == X86_PROBE_REFUSED)
        return false;
    site->module = module;
    site->is_stepped = at->probe == X86_PROBE_STEPPED;
    return elf_file_offset_of(module->elf, at->address, &site->offset);
}
