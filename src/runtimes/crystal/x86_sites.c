#include "runtimes/crystal/x86_sites.h"

#include <string.h>

#include "arch/x86/sites.h"
#include "runtimes/x86_site.h"

#define TAIL_FUNCTIONS_MAX 16
#define CALLERS_MAX 16
#define EPILOGUE_INSTRUCTIONS_MAX 16
#define TABLE_ENTRIES_MAX 1024
#define SITES_MAX 256

bool crystal_probe_at(struct runtime *runtime, const struct crystal_code *code,
                      const struct x86_instruction *at, uint32_t cookie)
{
    struct probe_site site = {0};
    enum crystal_site kind = cookie & CRYSTAL_COOKIE_SITE;

    if (runtime->sites.count >= SITES_MAX || !probe_site_place(&site, code->module, at))
        return false;
    site.is_gc = kind == CRYSTAL_SITE_GC_EVENT || kind == CRYSTAL_SITE_HEAP_RESIZE;
    site.is_rare = site.is_gc || kind == CRYSTAL_SITE_GRABBED || kind == CRYSTAL_SITE_EXCHANGED;
    site.cookie = cookie | (site.is_stepped ? CRYSTAL_COOKIE_STEPPED : 0);
    vec_each (known, &runtime->sites) {
        if (known->module == site.module && known->offset == site.offset)
            return known->cookie == site.cookie;
    }
    *vec_push(&runtime->sites) = site;
    return true;
}

/* NULL if there is none. */
static const struct x86_instruction *entry_site(const x86_code *function, uint32_t cookie)
{
    /* GC_malloc and GC_malloc_atomic have one argument, and set a second before they jump. */
    bool has_second = cookie != CRYSTAL_SITE_MALLOC && cookie != CRYSTAL_SITE_MALLOC_ATOMIC;
    unsigned kept = 1U << X86_SP | 1U << X86_DI | (has_second ? 1U << X86_SI : 0) |
                    (cookie == CRYSTAL_SITE_SLEEP ? 1U << X86_DX : 0);

    return function && !function->items->jumps_here ? x86_site_from(function, function->items, kept)
                                                    : NULL;
}

bool crystal_probe_entry(struct runtime *runtime, struct crystal_code *code,
                         const x86_code *function, uint32_t cookie)
{
    return crystal_probe_at(runtime, code, entry_site(function, cookie), cookie);
}

/* Adds nothing, and returns false, unless the function is only ever called directly. */
static bool probe_calls(struct runtime *runtime, struct crystal_code *code,
                        const x86_code *function, uint32_t cookie)
{
    AUTO_FREE crystal_references callers = crystal_code_callers(code, function);
    size_t before = runtime->sites.count;
    bool is_probed = callers.count > 0 && callers.count <= CALLERS_MAX;

    vec_each (call, &callers)
        is_probed = is_probed && call->at->operation == X86_CALL &&
                    crystal_probe_at(runtime, code, call->at, cookie);
    if (!is_probed)
        runtime->sites.count = before;
    return is_probed;
}

bool crystal_probe_arguments(struct runtime *runtime, struct crystal_code *code,
                             const x86_code *function, uint32_t cookie)
{
    const struct x86_instruction *site = entry_site(function, cookie);

    return (site && site->probe != X86_PROBE_EMULATED &&
            probe_calls(runtime, code, function, cookie)) ||
           crystal_probe_at(runtime, code, site, cookie);
}

/* NULL if the jump leaves the module. */
static const x86_code *jump_target(struct crystal_code *code, const struct x86_instruction *jump)
{
    const char *import = crystal_code_import_at(code, jump->first.value);

    return import ? crystal_code_named(code, import)
                  : crystal_code_function(code, jump->first.value);
}

bool crystal_probe_exits(struct runtime *runtime, struct crystal_code *code,
                         const x86_code *function, uint32_t cookie)
{
    const x86_code *functions[TAIL_FUNCTIONS_MAX] = {function};
    size_t count = functions[0] != NULL;

    for (size_t i = 0; i < count; i++) {
        vec_each (at, functions[i]) {
            bool is_jump = x86_is_tail_jump(functions[i], at);
            const x86_code *next = is_jump ? jump_target(code, at) : NULL;
            size_t known = 0;

            while (known < count && functions[known] != next)
                known++;
            if (next && known == count && count < TAIL_FUNCTIONS_MAX)
                functions[count++] = next;
            /* The rest of a call that leaves the module, such as an unlock, goes untimed. */
            if ((at->operation == X86_RETURN || (is_jump && !next && at->operation == X86_JUMP)) &&
                !crystal_probe_at(runtime, code, at, cookie))
                return false;
        }
    }
    return count > 0;
}

/* The probe counts only if the branch is taken, or only if it is not. */
static bool probe_branch(struct runtime *runtime, struct crystal_code *code,
                         const struct x86_instruction *branch, bool is_taken, uint32_t cookie)
{
    if (branch->operation != X86_JUMP)
        cookie |= CRYSTAL_COOKIE(0, CRYSTAL_CONDITIONAL | (branch->condition ^ !is_taken), 0);
    return branch->probe == X86_PROBE_EMULATED && crystal_probe_at(runtime, code, branch, cookie);
}

/* In position-independent code, a lea takes a jump table's address, and entries count from it. */
static bool table_has(const struct crystal_code *code, const x86_code *function, uint64_t table,
                      uint64_t address)
{
    int32_t entry;

    for (size_t i = 0;
         i < TABLE_ENTRIES_MAX &&
         elf_file_read(code->module->elf, table + i * sizeof entry, &entry, sizeof entry) &&
         x86_instruction_at(function, table + entry);
         i++) {
        if (table + entry == address)
            return true;
    }
    return false;
}

static bool may_be_in_jump_table(const struct crystal_code *code, const x86_code *function,
                                 uint64_t address)
{
    bool has_table = false;

    vec_each (at, function) {
        if (at->operation != X86_JUMP || x86_is_direct_jump(at))
            continue;
        if (at->first.kind != X86_OPERAND_REGISTER)
            return true;
        has_table = true;
    }
    vec_each (at, function) {
        if (has_table && at->operation == X86_LOAD_ADDRESS &&
            at->second.kind == X86_OPERAND_GLOBAL &&
            table_has(code, function, at->second.value, address))
            return true;
    }
    return false;
}

/* Probes the last branch on each path to `exit`. False if one has a call after that branch. */
static bool probe_branches_to(struct runtime *runtime, struct crystal_code *code,
                              const x86_code *function, const struct x86_instruction *exit,
                              uint32_t cookie)
{
    for (const struct x86_instruction *at = exit; at > function->items; at--) {
        enum x86_operation before = at[-1].operation;

        if (exit - at > EPILOGUE_INSTRUCTIONS_MAX ||
            may_be_in_jump_table(code, function, at->address))
            return false;
        vec_each (jump, function) {
            if (x86_jump_target(function, jump) == at &&
                !probe_branch(runtime, code, jump, true, cookie))
                return false;
        }
        if (before == X86_JUMP || before == X86_RETURN)
            return at->jumps_here > 0;
        if (before >= X86_CALL)
            return before != X86_CALL && probe_branch(runtime, code, at - 1, false, cookie);
    }
    return false;
}

bool crystal_probe_epilogues(struct runtime *runtime, struct crystal_code *code,
                             const x86_code *function, uint32_t cookie)
{
    bool has_exit = false;

    if (!function)
        return false;
    vec_each (at, function) {
        size_t before = runtime->sites.count;

        if (at->operation != X86_RETURN)
            continue;
        has_exit = true;
        if (probe_branches_to(runtime, code, function, at, cookie))
            continue;
        runtime->sites.count = before;
        if (!crystal_probe_at(runtime, code, at, cookie))
            return false;
    }
    return has_exit;
}

bool crystal_probe_result(struct runtime *runtime, struct crystal_code *code,
                          struct crystal_reference call, uint32_t cookie)
{
    return call.at->operation == X86_CALL &&
           crystal_probe_at(runtime, code,
                            x86_site_after(call.function, call.at, 1U << X86_AX | 1U << X86_SP),
                            cookie);
}

uint64_t crystal_find_switch(struct crystal_code *program)
{
    /* push rdi, rbx, rbp, r12, r13, r14, r15; mov [rdi], rsp */
    static const uint8_t start[] = {0x57, 0x53, 0x55, 0x41, 0x54, 0x41, 0x55,
                                    0x41, 0x56, 0x41, 0x57, 0x48, 0x89, 0x27};
    const uint8_t *found = crystal_code_load_text(program)
                               ? memmem(program->text, program->text_size, start, sizeof start)
                               : NULL;

    return found ? program->text_address + (found - program->text) : 0;
}

bool crystal_reads_third_argument(const x86_code *function)
{
    vec_each (at, function) {
        if (at->second.kind == X86_OPERAND_REGISTER && at->second.reg == X86_DX &&
            at->operation == X86_MOVE)
            return true;
        if (at->operation >= X86_CALL || at->written & 1U << X86_DX)
            break;
    }
    return false;
}
