#include "runtimes/go/x86_code.h"

#include "arch/x86/origins.h"
#include "runtimes/go/code.h"

/* The runtime's largest functions have some 10 KB. */
#define FUNCTION_BYTES_MAX (256U << 10)

struct go_name go_code_callee(const struct go_moduledata *module, const struct x86_instruction *at)
{
    struct go_function callee;

    if (at->operation != X86_CALL || at->first.kind != X86_OPERAND_CONSTANT ||
        !go_pclntab_function_at(module, at->first.value, &callee))
        return (struct go_name){""};
    return go_pclntab_name(module, callee.name);
}

x86_code go_code_decode(const struct go_moduledata *module, const struct go_function *function)
{
    /* The compiler puts unrelated code right after a call of one of these. */
    static const char *const never_return[] = {
        "runtime.throw",       "runtime.gopanic",     "runtime.panicIndex", "runtime.panicSlice",
        "runtime.panicBounds", "runtime.panicdivide", "runtime.panicshift", NULL};
    uint64_t size = function->end - function->entry;
    x86_code code = {0};

    if (size <= FUNCTION_BYTES_MAX)
        code = x86_decode_range(module->elf, function->entry, size);
    vec_each (at, &code)
        at->never_returns =
            at->operation == X86_CALL && go_name_starts(go_code_callee(module, at), never_return);
    return code;
}

static x86_code decode_named(const struct go_moduledata *module, const char *name)
{
    struct go_function function;

    return go_pclntab_function_named(module, name, &function) ? go_code_decode(module, &function)
                                                              : (x86_code){0};
}

static bool loads_global_word(const struct x86_instruction *at)
{
    return at->operation == X86_MOVE && at->second.kind == X86_OPERAND_GLOBAL &&
           at->second.size == sizeof(uint64_t);
}

go_uses go_code_uses(const struct go_moduledata *module, const struct go_function *function)
{
    go_uses uses = {0};
    X86_CODE code = go_code_decode(module, function);

    vec_each (at, &code) {
        struct go_use use = {.address = at->address, .target = at->second.value};
        const struct x86_operand *memory =
            at->first.kind == X86_OPERAND_GLOBAL ? &at->first : &at->second;

        if (loads_global_word(at) && go_range_holds(module->bss, use.target))
            use.kind = GO_USE_LOAD;
        else if (at->operation == X86_LOAD_ADDRESS && at->second.kind == X86_OPERAND_GLOBAL)
            use.kind = GO_USE_ADDRESS;
        else if (at->operation == X86_CALL)
            use = (struct go_use){at->address, at->first.value, .kind = GO_USE_CALL};
        if (memory->kind == X86_OPERAND_GLOBAL) {
            use.variable = memory->value;
            use.variable_size = use.kind == GO_USE_ADDRESS ? 0 : memory->size;
        }
        *vec_push(&uses) = use;
    }
    return uses;
}

go_uses go_code_uses_named(const struct go_moduledata *module, const char *name)
{
    struct go_function function;

    return go_pclntab_function_named(module, name, &function) ? go_code_uses(module, &function)
                                                              : (go_uses){0};
}

/* gogo stores the new g in its thread-local slot: at fs:offset, or at fs:(register). In a PIE the
 * register holds a constant, and in a library it has just been loaded from the GOT. */
bool go_code_find_current_g(const struct go_moduledata *module, uint64_t bias,
                            struct go_config *config)
{
    int64_t offset = 0;
    X86_CODE code = decode_named(module, "gogo");

    x86_trace_origins(&code, GO_CALLEE_SAVED);
    vec_each (at, &code) {
        int64_t base = 0;

        if (at->operation != X86_MOVE || at->first.kind != X86_OPERAND_THREAD_LOCAL)
            continue;
        if (at->first.reg == X86_NO_REGISTER || x86_constant_at(at, at->first.reg, &base))
            offset = (int64_t)((uint64_t)base + (uint64_t)at->first.value);
        else if (at > code.items && loads_global_word(at - 1) &&
                 at[-1].first.reg == at->first.reg && at->first.value == 0)
            config->tls_offset_address = at[-1].second.value + bias;
        break;
    }
    config->tls_offset = (__s32)offset;
    /* Static thread-locals lie below the thread pointer. */
    return config->tls_offset_address || (offset < 0 && offset >= INT32_MIN && offset % 8 == 0);
}

/* With an and, or with a btr, which takes the bit's number. */
bool go_code_clears_bit(const struct go_moduledata *module, const char *name, uint32_t mask)
{
    bool is_used = false;
    X86_CODE code = decode_named(module, name);

    vec_each (at, &code) {
        uint32_t constant = (uint32_t)at->second.value;

        is_used |= at->operation == X86_OTHER && at->second.kind == X86_OPERAND_CONSTANT &&
                   at->first.size == sizeof constant &&
                   (constant == ~mask || constant == (uint32_t)__builtin_ctz(mask));
    }
    return is_used;
}
