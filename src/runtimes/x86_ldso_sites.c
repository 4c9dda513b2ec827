/*
 * glibc's and musl's loaders call an empty function, for debuggers, around each change. The kernel
 * would have to single-step its `ret`, so the sites are its calls where those can be verified.
 */
#include "arch/references.h"
#include "runtimes/ldso_sites.h"
#include "runtimes/x86_site.h"
#include "target/elf/symbol_tables.h"

#define LDSO_HOOK "_dl_debug_state"
#define TEXT_BYTES_MAX (1 << 20)

/* Calls, and tail jumps. False if there is no room, or the function has none that can be probed. */
static bool add_calls_in(const struct module *module, struct elf_section function, uint64_t hook,
                         struct probe_site *sites, size_t *count)
{
    X86_CODE code = x86_decode_range(module->elf, function.address, function.size);
    size_t before = *count;

    vec_each (at, &code) {
        if (x86_callee(&code, at) == hook &&
            (*count == LDSO_SITES_MAX || !probe_site_place(&sites[(*count)++], module, at)))
            return false;
    }
    return *count > before;
}

/* 0 unless every call has a site. musl has no .eh_frame to tell where its functions begin. */
static size_t add_calls(const struct module *module, uint64_t hook, struct probe_site *sites)
{
    struct elf_section text, function;
    uint64_t examined[LDSO_SITES_MAX + 1] = {0}; /* by site: the start of its function */
    size_t count = 0;

    if (!elf_file_section(module->elf, ".text", &text) || text.size > TEXT_BYTES_MAX)
        return 0;
    code_each_reference (branch, module->elf, text, CODE_CALLS | CODE_JUMPS) {
        if (branch.target != hook)
            continue;
        if (!symbol_tables_function_at(module->elf, branch.place, &function))
            return 0;

        size_t i = 0;

        while (i < count && examined[i] != function.address)
            i++;
        examined[i] = function.address;
        if (i == count && !add_calls_in(module, function, hook, sites, &count))
            return 0;
    }
    return count;
}

size_t ldso_sites_find(const struct module *module, struct probe_site sites[LDSO_SITES_MAX])
{
    uint64_t hook;

    if (module->is_executable || !elf_file_symbol(module->elf, LDSO_HOOK, &hook))
        return 0;

    size_t count = add_calls(module, hook, sites);
    if (count)
        return count;
    sites[0] = (struct probe_site){.module = module, .is_stepped = true};
    return elf_file_offset_of(module->elf, hook, &sites[0].offset);
}
