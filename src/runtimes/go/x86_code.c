#include "runtimes/go/x86_code.h"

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

x86_code go_code_decode_named(const struct go_moduledata *module, const char *name)
{
    struct go_function function;

    return go_pclntab_function_named(module, name, &function) ? go_code_decode(module, &function)
                                                              : (x86_code){0};
}
