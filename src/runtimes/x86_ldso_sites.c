/*
 * glibc's and musl's loaders call an empty function, for debuggers, around each change. The kernel
 * would have to single-step its `ret`, so the sites are its calls where those can be verified.
 */
#include <stdlib.h>

#include "arch/x86/sites.h"
#include "runtimes/ldso_sites.h"
#include "runtimes/x86_site.h"
#include "target/elf/symbol_tables.h"

#define LDSO_HOOK "_dl_debug_state"
#define TEXT_BYTES_MAX (1 << 20)

/* Calls, and tail jumps. False if there is no room, or the function cannot be decoded. */
static bool add_calls_in(const struct module *module, struct elf_section function, uint64_t hook,
                         struct probe_site *sites, size_t *count)
{
    x86_code code;
    bool is_whole = x86_decode_range(module->elf, function.address, function.size, &code);

    vec_each (at, &code) {
        if (at->operation >= X86_CALL && at->first.kind == X86_OPERAND_CONSTANT &&
            (uint64_t)at->first.value == hook)
            is_whole = is_whole && *count < LDSO_SITES_MAX &&
                       probe_site_place(&sites[(*count)++], module, at);
    }
    free(code.items);
    return is_whole;
}

/* 0 unless every call has a site. musl has no .eh_frame to tell where its functions begin. */
static size_t add_calls(const struct module *module, uint64_t hook, struct probe_site *sites)
{
    struct elf_section text, function = {0};
    size_t size = 0, count = 0;
    uint8_t *bytes = elf_file_copy_section(module->elf, ".text", TEXT_BYTES_MAX, &size);
    bool is_whole = bytes && elf_file_section(module->elf, ".text", &text);

    for (size_t at = 0; is_whole && at + X86_BRANCH_SIZE <= size; at++) {
        uint64_t address = text.address + at;

        if (address - function.address < function.size ||
            !x86_may_branch_to(bytes + at, address, hook))
            continue;

        size_t before = count;
        is_whole = symbol_tables_function_at(module->elf, address, &function) &&
                   add_calls_in(module, function, hook, sites, &count) && count > before;
    }
    free(bytes);
    return is_whole ? count : 0;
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
