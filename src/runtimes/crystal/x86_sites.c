#include "runtimes/crystal/x86_sites.h"

#include <string.h>

#include "runtimes/x86_site.h"
#include "target/x86_search.h"

#define TAIL_FUNCTIONS_MAX 16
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

bool crystal_probe_entry(struct runtime *runtime, struct crystal_code *code,
                         const x86_code *function, uint32_t cookie)
{
    const struct x86_instruction *site = function ? x86_entry_site(function, X86_DI) : NULL;
    /* GC_malloc and GC_malloc_atomic have one argument, and set a second before they jump. */
    bool has_second = cookie != CRYSTAL_SITE_MALLOC && cookie != CRYSTAL_SITE_MALLOC_ATOMIC;
    unsigned kept = 1U << X86_SP | (has_second ? 1U << X86_SI : 0) |
                    (cookie == CRYSTAL_SITE_SLEEP ? 1U << X86_DX : 0);

    if (!site || function->items->jumps_here)
        return false;
    for (const struct x86_instruction *at = function->items; at < site; at++) {
        if (at->written & kept)
            site = function->items;
    }
    return crystal_probe_at(runtime, code, site, cookie);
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
            bool is_jump = crystal_is_tail_jump(functions[i], at);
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

/* The branch to __stack_chk_fail, if every path to the return passes it; or else the return. */
static const struct x86_instruction *epilogue_of(const struct crystal_code *code,
                                                 const x86_code *function,
                                                 const struct x86_instruction *exit)
{
    const struct x86_instruction *at = exit;

    while (at > function->items && !at->jumps_here && at[-1].operation < X86_CALL)
        at--;
    if (at == function->items || at->jumps_here || at[-1].operation != X86_JUMP_IF_NOT_ZERO)
        return exit;

    const struct x86_instruction *failure = x86_instruction_at(function, at[-1].first.value);
    return failure && failure->operation == X86_CALL &&
                   failure->first.kind == X86_OPERAND_CONSTANT &&
                   (uint64_t)failure->first.value == crystal_code_callee(code, "__stack_chk_fail")
               ? at - 1
               : exit;
}

bool crystal_probe_epilogues(struct runtime *runtime, struct crystal_code *code,
                             const x86_code *function, uint32_t cookie)
{
    bool has_exit = false;

    if (!function)
        return false;
    vec_each (at, function) {
        if (at->operation != X86_RETURN)
            continue;
        if (!crystal_probe_at(runtime, code, epilogue_of(code, function, at), cookie))
            return false;
        has_exit = true;
    }
    return has_exit;
}

bool crystal_probe_result(struct runtime *runtime, struct crystal_code *code,
                          struct crystal_reference call, uint32_t cookie)
{
    const struct x86_instruction *site =
        call.at->operation == X86_CALL ? x86_result_site(call.function, call.at) : NULL;

    for (const struct x86_instruction *at = call.at + 1; site && at < site; at++) {
        if (at->written & 1U << X86_SP)
            site = at;
    }
    return crystal_probe_at(runtime, code, site, cookie);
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
    for (const struct x86_instruction *at = function->items;
         at < function->items + function->count && at->operation < X86_CALL; at++) {
        if (at->second.kind == X86_OPERAND_REGISTER && at->second.reg == X86_DX &&
            at->operation == X86_MOVE)
            return true;
        if (at->written & 1U << X86_DX)
            break;
    }
    return false;
}
