/*
 * Executes every path through a closure symbolically, with its context (DX) as the argument. It is
 * a wrapper if it has no loop and makes one call of a func value from there, itself or through
 * helpers. Before that call it may only allocate and defer. After it, it may run what it deferred,
 * signal through a channel or package sync, and do anything at all about a result that is not nil.
 */
#include "runtimes/go/code.h"

#include <string.h>

#include "arch/x86/flow.h"

#define FUNCTION_BYTES_MAX 1024
#define HELPERS_MAX 3
#define JUMPS_MAX 128

struct path {
    struct x86_state state;
    bool has_called;
    struct x86_value result; /* of the wrapped function, once that has been called */
    bool is_deferred;        /* the next call is one that a defer statement asked for */
};

struct search {
    const struct go_moduledata *module;
    struct x86_flow flow;
    int depth, jumps;        /* of helpers, and of jumps within them, on the path being followed */
    uint64_t return_address; /* of the wrapped function; 0 until its call is found */
    struct go_wrapper *wrapper;
};

enum mark {
    UNSEEN,
    ON_PATH,
    FINISHED
};

/* Most closures fail at their first call, so an instruction is only decoded when it is reached. */
struct body {
    uint64_t entry, size;
    uint8_t bytes[FUNCTION_BYTES_MAX];
    uint8_t marks[FUNCTION_BYTES_MAX]; /* an enum mark for the instruction at each offset */
};

enum verdict {
    GOES_ON,
    ENDS,
    IS_WORK
};

static bool follow_function(struct search *search, const struct go_function *function,
                            struct path path);

/* Notes the offsets, in words, of the loads that lead from the context to `func`. */
static bool take_path(const struct x86_flow *flow, struct x86_value func,
                      struct go_wrapper *wrapper)
{
    if (func.offset != 0)
        return false;
    while (func.base != X86_BASE_ARGUMENT) {
        if (wrapper->path_length == GO_WRAPPER_PATH_MAX ||
            !x86_flow_source(flow, func.base, &func) || func.offset % X86_WORD != 0 ||
            (uint64_t)func.offset / X86_WORD > UINT8_MAX)
            return false;
        memmove(wrapper->path + 1, wrapper->path, wrapper->path_length++);
        wrapper->path[0] = func.offset / X86_WORD;
    }
    return wrapper->path_length > 0;
}

/* A func value points to its code's address, and is passed to that code in DX. */
static bool take_wrapped_call(struct search *search, const struct x86_state *state,
                              struct x86_value code, uint64_t return_address)
{
    struct x86_value func = state->registers[X86_DX], sp = state->registers[X86_SP], source;

    if (search->return_address || code.offset != 0 ||
        !x86_flow_source(&search->flow, code.base, &source) || !x86_equal(source, func) ||
        sp.base != X86_BASE_STACK || sp.offset > 0 || sp.offset < X86_WORD - UINT16_MAX)
        return false;
    search->return_address = return_address;
    search->wrapper->frame_bytes = X86_WORD - sp.offset;
    return take_path(&search->flow, func, search->wrapper);
}

static bool follow_helper(struct search *search, const struct go_function *helper, struct path path)
{
    if (search->depth == HELPERS_MAX || search->return_address)
        return false;
    path.state.registers[X86_SP] = x86_plus(path.state.registers[X86_SP], -X86_WORD);
    search->depth++;

    bool is_wrapper = follow_function(search, helper, path);

    search->depth--;
    return is_wrapper && search->return_address;
}

static enum verdict follow_call(struct search *search, struct path *path,
                                const struct x86_instruction *call)
{
    static const char *const dead_ends[] = {"runtime.morestack", "runtime.panic", "runtime.gopanic",
                                            "runtime.throw", NULL};
    static const char *const keep_registers[] = {"runtime.gcWriteBarrier", "runtime.duff", NULL};
    static const char *const prepare[] = {"runtime.defer", "runtime.newobject",    "runtime.malloc",
                                          "runtime.race",  "runtime.LockOSThread", NULL};
    static const char *const finish[] = {"runtime.", "sync.", "internal/sync.", NULL};
    struct x86_value target = x86_flow_operand(&search->flow, &path->state, &call->first);
    struct go_function callee;
    bool is_known = target.base == X86_BASE_ZERO &&
                    go_pclntab_function_at(search->module, target.offset, &callee);
    struct go_name name =
        is_known ? go_pclntab_name(search->module, callee.name) : (struct go_name){""};

    if (go_name_starts(name, dead_ends))
        return ENDS;
    if (go_name_starts(name, keep_registers))
        return GOES_ON;

    bool is_allowed =
        path->is_deferred || go_name_starts(name, path->has_called ? finish : prepare);

    if (!is_allowed &&
        !(is_known ? follow_helper(search, &callee, *path)
                   : take_wrapped_call(search, &path->state, target, call->address + call->size)))
        return IS_WORK;
    x86_flow_clobber(&search->flow, &path->state, ~(1U << X86_SP | 1U << X86_BP));
    path->is_deferred = false;
    if (!is_allowed) {
        path->has_called = true;
        path->result = path->state.registers[X86_AX];
    }
    return GOES_ON;
}

static bool tests_result(const struct path *path, const struct x86_instruction *test)
{
    return path->has_called && test->operation == X86_TEST && test->first.size == X86_WORD &&
           test->first.reg == test->second.reg &&
           x86_equal(path->state.registers[test->first.reg], path->result);
}

static void step(struct search *search, struct path *path, const struct x86_instruction *at)
{
    /* Before each open-coded defer runs, its bit is cleared in a byte of the frame. */
    if (at->operation == X86_MOVE && at->first.kind == X86_OPERAND_FIELD && at->first.size == 1 &&
        at->second.kind == X86_OPERAND_CONSTANT) {
        struct x86_value old = x86_flow_operand(&search->flow, &path->state, &at->first);

        if (old.base == X86_BASE_ZERO)
            path->is_deferred = (uint8_t)at->second.value < (uint8_t)old.offset;
    }
    x86_flow_step(&search->flow, &path->state, at);
}

/* False if any path from the offset `start` loops or does work of its own. Recurses at each jump.
 */
static bool follow_path(struct search *search, struct body *body, uint64_t start, struct path path)
{
    enum verdict verdict = ++search->jumps <= JUMPS_MAX && start < body->size ? GOES_ON : IS_WORK;
    struct x86_instruction at;
    uint64_t next = start;
    bool has_tested = false; /* the flags say whether the result is nil */

    while (verdict == GOES_ON && next < body->size && body->marks[next] != FINISHED) {
        if (body->marks[next] == ON_PATH ||
            !x86_decode_one(body->bytes + next, body->size - next, body->entry + next, &at))
            return false;
        body->marks[next] = ON_PATH;
        next += at.size;
        if (at.operation == X86_RETURN || next == body->size) {
            verdict = ENDS;
        } else if (at.operation == X86_CALL) {
            verdict = follow_call(search, &path, &at);
            has_tested = false;
        } else if (at.operation > X86_CALL) {
            if (!(has_tested && at.operation == X86_JUMP_IF_NOT_ZERO) &&
                !(x86_is_direct_jump(&at) &&
                  follow_path(search, body, at.first.value - body->entry, path)))
                return false;
            if (at.operation == X86_JUMP || (has_tested && at.operation == X86_JUMP_IF_ZERO))
                verdict = ENDS;
        } else {
            /* Moves and padding leave the flags as they were. */
            if (at.operation != X86_MOVE && at.operation != X86_NOP)
                has_tested = tests_result(&path, &at);
            step(search, &path, &at);
        }
    }
    search->jumps--;
    if (next > start)
        memset(body->marks + start, FINISHED, next - start);
    return verdict != IS_WORK;
}

static bool follow_function(struct search *search, const struct go_function *function,
                            struct path path)
{
    struct body body = {.entry = function->entry, .size = function->end - function->entry};

    return body.size <= FUNCTION_BYTES_MAX &&
           go_image_read(search->module->image, body.entry, body.bytes, body.size) &&
           follow_path(search, &body, 0, path);
}

bool go_code_is_wrapper(const struct go_moduledata *module, const struct go_function *function,
                        struct go_wrapper *wrapper)
{
    struct search search = {.module = module, .flow.keeps_bytes = true, .wrapper = wrapper};
    struct path path = {.state = x86_flow_enter(&search.flow, X86_DX)};

    *wrapper = (struct go_wrapper){.entry = function->entry};

    bool is_wrapper = follow_function(&search, function, path) && search.return_address;

    wrapper->return_offset = (int32_t)(search.return_address - function->entry);
    x86_flow_free(&search.flow);
    return is_wrapper;
}
