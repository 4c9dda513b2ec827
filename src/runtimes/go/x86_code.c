#include "runtimes/go/x86_code.h"

#include <stdlib.h>
#include <string.h>

#include "arch/x86/sites.h"

/* The runtime's largest functions have some 10 KB. */
#define FUNCTION_SIZE_MAX (256U << 10)

static uint8_t *read_bytes(const struct go_moduledata *module, const struct go_function *function)
{
    uint64_t size = function->end - function->entry;

    if (size > FUNCTION_SIZE_MAX)
        return NULL;

    uint8_t *bytes = xcalloc(size + 1, 1);

    if (go_image_read(module->image, function->entry, bytes, size))
        return bytes;
    free(bytes);
    return NULL;
}

bool go_code_callee(const struct go_moduledata *module, const struct x86_instruction *at,
                    char name[GO_SHORT_NAME_MAX])
{
    struct go_function callee;

    return at->operation == X86_CALL && at->first.kind == X86_OPERAND_CONSTANT &&
           go_pclntab_function_at(module, at->first.value, &callee) &&
           go_image_read_string(module->image, callee.name, name, GO_SHORT_NAME_MAX);
}

/* The compiler puts unrelated code right after a call of one of these. */
static bool never_returns(const char *name)
{
    static const char *const prefixes[] = {
        "runtime.throw",       "runtime.gopanic",     "runtime.panicIndex", "runtime.panicSlice",
        "runtime.panicBounds", "runtime.panicdivide", "runtime.panicshift",
    };

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

bool go_code_decode(const struct go_moduledata *module, const struct go_function *function,
                    x86_code *code)
{
    uint8_t *bytes = read_bytes(module, function);

    *code = (x86_code){0};

    bool is_decoded =
        bytes && x86_decode(bytes, function->end - function->entry, function->entry, code);

    free(bytes);
    vec_each (at, code) {
        char callee[GO_SHORT_NAME_MAX];

        at->never_returns = go_code_callee(module, at, callee) && never_returns(callee);
    }
    return is_decoded;
}

bool go_code_decode_named(const struct go_moduledata *module, const char *name, x86_code *code)
{
    struct go_function function;

    *code = (x86_code){0};
    return go_pclntab_function_named(module, name, &function) &&
           go_code_decode(module, &function, code);
}

bool go_code_may_call(const struct go_moduledata *module, const struct go_function *function,
                      uint64_t target)
{
    uint8_t *bytes = read_bytes(module, function);
    bool may_call =
        !bytes || x86_may_call(bytes, function->end - function->entry, function->entry, target);

    free(bytes);
    return may_call;
}
