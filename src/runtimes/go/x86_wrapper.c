/*
 * Follows every path through a closure, and what it loads from its context (DX) on the way. It is
 * a wrapper if it has no loop and makes one call of a func value from there, itself or through
 * helpers. Before that call it may only allocate and defer. After it, it may run what it deferred,
 * signal through a channel or package sync, and do anything at all about a result that is not nil.
 */
#include "runtimes/go/code.h"

#include <stdlib.h>
#include <string.h>

#include "runtimes/go/x86_code.h"

#define WORD 8
#define FUNCTION_BYTES_MAX 1024
#define HELPERS_MAX 3
#define JUMPS_MAX 128
#define SLOTS_MAX 32

enum value_kind {
    VALUE_UNKNOWN,
    VALUE_CAPTURED, /* the context, or what loads at the word offsets of `path` make of it */
    VALUE_STACK,    /* an address, `number` bytes above the closure's own return address */
    VALUE_CONSTANT,
    VALUE_RESULT, /* of the wrapped function */
};

struct value {
    enum value_kind kind;
    uint8_t length, path[GO_WRAPPER_PATH_MAX + 1];
    int64_t number;
};

struct slot {
    int64_t offset;
    struct value value;
};

struct state {
    struct value registers[X86_NO_REGISTER + 1];
    struct slot slots[SLOTS_MAX];
    size_t slot_count;
    bool has_called;
    bool is_deferred; /* the next call is one that a defer statement asked for */
};

enum mark {
    UNSEEN,
    ON_PATH,
    FINISHED
};

struct trace {
    const struct go_moduledata *module;
    int depth, jumps;        /* of helpers, and of jumps within them, on the path being followed */
    uint64_t return_address; /* of the wrapped function; 0 until its call is found */
    struct go_wrapper *wrapper;
};

struct body {
    x86_code code;
    uint8_t marks[FUNCTION_BYTES_MAX]; /* an enum mark for each instruction */
};

static bool follow_function(struct trace *trace, const struct go_function *function,
                            struct state state);

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (strncmp(name, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

static struct value plus(struct value value, int64_t offset)
{
    if (value.kind != VALUE_STACK)
        return (struct value){0};
    value.number += offset;
    return value;
}

static struct value load(const struct state *state, struct value base, int64_t offset)
{
    if (base.kind == VALUE_CAPTURED && base.length < ARRAY_SIZE(base.path) && offset >= 0 &&
        offset % WORD == 0 && offset / WORD <= UINT8_MAX) {
        base.path[base.length++] = offset / WORD;
        return base;
    }
    for (size_t i = 0; base.kind == VALUE_STACK && i < state->slot_count; i++)
        if (state->slots[i].offset == base.number + offset)
            return state->slots[i].value;
    return (struct value){0};
}

static struct value value_of(const struct state *state, const struct x86_operand *operand)
{
    if (operand->kind == X86_OPERAND_CONSTANT)
        return (struct value){.kind = VALUE_CONSTANT, .number = operand->value};
    if (operand->kind == X86_OPERAND_REGISTER && operand->size == WORD)
        return state->registers[operand->reg];
    if (operand->kind == X86_OPERAND_FIELD && operand->size == WORD)
        return load(state, state->registers[operand->reg], operand->value);
    return (struct value){0};
}

static void store(struct state *state, const struct x86_operand *to, struct value value)
{
    struct value address = plus(state->registers[to->reg], to->value);
    struct value old = load(state, address, 0);
    size_t kept = 0;

    if (address.kind != VALUE_STACK)
        return;
    /* Before each open-coded defer runs, its bit is cleared in a byte of the frame. */
    if (to->size == 1 && old.kind == VALUE_CONSTANT && value.kind == VALUE_CONSTANT)
        state->is_deferred = (uint8_t)value.number < (uint8_t)old.number;
    for (size_t i = 0; i < state->slot_count; i++) {
        int64_t distance = state->slots[i].offset - address.number;

        if (distance < 0 || distance >= to->size)
            state->slots[kept++] = state->slots[i];
    }
    if (value.kind != VALUE_UNKNOWN && kept < SLOTS_MAX)
        state->slots[kept++] = (struct slot){address.number, value};
    state->slot_count = kept;
}

/* What the instruction leaves in its first operand. */
static struct value outcome(const struct state *state, const struct x86_instruction *at)
{
    const struct x86_operand *source = &at->second;

    if (at->operation == X86_MOVE)
        return value_of(state, source);
    if (at->operation == X86_LOAD_ADDRESS && source->kind == X86_OPERAND_GLOBAL)
        return (struct value){.kind = VALUE_CONSTANT, .number = source->value};
    if (at->operation == X86_LOAD_ADDRESS && source->kind == X86_OPERAND_FIELD)
        return plus(state->registers[source->reg], source->value);
    if ((at->effect == X86_ADD || at->effect == X86_SUBTRACT) &&
        source->kind == X86_OPERAND_CONSTANT)
        return plus(value_of(state, &at->first), (at->effect == X86_ADD ? 1 : -1) * source->value);
    return (struct value){0};
}

static void forget(struct state *state, unsigned registers)
{
    for (unsigned reg = 0; reg < X86_NO_REGISTER; reg++)
        if (registers >> reg & 1)
            state->registers[reg] = (struct value){0};
}

static void execute(struct state *state, const struct x86_instruction *at)
{
    struct value result = outcome(state, at), sp = state->registers[X86_SP];

    if (at->first.kind == X86_OPERAND_FIELD && (at->operation == X86_MOVE || at->first.size > WORD))
        store(state, &at->first, result);
    forget(state, at->written);
    if (at->effect == X86_PUSH || at->effect == X86_POP)
        state->registers[X86_SP] = plus(sp, at->effect == X86_PUSH ? -WORD : WORD);
    else if (at->first.kind == X86_OPERAND_REGISTER && at->written >> at->first.reg & 1)
        state->registers[at->first.reg] = result;
}

/* A func value points to its code's address, and is passed to that code in DX. */
static bool take_wrapped_call(struct trace *trace, const struct state *state, struct value code,
                              uint64_t return_address)
{
    struct value func = state->registers[X86_DX], sp = state->registers[X86_SP];

    if (func.kind != VALUE_CAPTURED || !func.length || code.length != func.length + 1 ||
        memcmp(code.path, func.path, func.length) != 0 || code.path[func.length] != 0 ||
        sp.kind != VALUE_STACK || sp.number > 0 || WORD - sp.number > UINT16_MAX ||
        trace->return_address)
        return false;
    trace->return_address = return_address;
    trace->wrapper->frame_bytes = WORD - sp.number;
    trace->wrapper->path_length = func.length;
    memcpy(trace->wrapper->path, func.path, func.length);
    return true;
}

static bool follow_helper(struct trace *trace, const struct go_function *helper, struct state state)
{
    if (trace->depth == HELPERS_MAX || trace->return_address)
        return false;
    state.registers[X86_SP] = plus(state.registers[X86_SP], -WORD);
    trace->depth++;

    bool is_wrapper = follow_function(trace, helper, state);

    trace->depth--;
    return is_wrapper && trace->return_address;
}

enum verdict {
    GOES_ON,
    ENDS,
    IS_WORK
};

static enum verdict follow_call(struct trace *trace, struct state *state,
                                const struct x86_instruction *call)
{
    static const char *const dead_ends[] = {"runtime.morestack", "runtime.panic", "runtime.gopanic",
                                            "runtime.throw", NULL};
    static const char *const keep_registers[] = {"runtime.gcWriteBarrier", "runtime.duff", NULL};
    static const char *const prepare[] = {"runtime.defer", "runtime.newobject",    "runtime.malloc",
                                          "runtime.race",  "runtime.LockOSThread", NULL};
    static const char *const finish[] = {"runtime.", "sync.", "internal/sync.", NULL};
    struct value target = value_of(state, &call->first);
    struct go_function callee;
    char name[GO_SHORT_NAME_MAX] = "";
    bool is_known = target.kind == VALUE_CONSTANT &&
                    go_pclntab_function_at(trace->module, target.number, &callee) &&
                    go_image_read_string(trace->module->image, callee.name, name, sizeof name);

    if (starts_with_any(name, dead_ends))
        return ENDS;
    if (starts_with_any(name, keep_registers))
        return GOES_ON;

    bool is_aside =
        state->is_deferred || starts_with_any(name, state->has_called ? finish : prepare);

    if (!is_aside && !(is_known ? follow_helper(trace, &callee, *state)
                                : target.kind == VALUE_CAPTURED &&
                                      take_wrapped_call(trace, state, target, call[1].address)))
        return IS_WORK;
    forget(state, ~(1U << X86_SP | 1U << X86_BP));
    state->is_deferred = false;
    if (!is_aside) {
        state->has_called = true;
        state->registers[X86_AX].kind = VALUE_RESULT;
    }
    return GOES_ON;
}

static bool tests_result(const struct state *state, const struct x86_instruction *test)
{
    return test->operation == X86_TEST && test->first.reg == test->second.reg &&
           value_of(state, &test->first).kind == VALUE_RESULT;
}

/* False if any path from `start` does work of its own. It recurses at each jump. */
static bool follow_path(struct trace *trace, struct body *body, const struct x86_instruction *start,
                        struct state state)
{
    size_t first = start - body->code.items, next = first;
    bool is_nil = false, is_wrapper = ++trace->jumps <= JUMPS_MAX;

    while (is_wrapper && next + 1 < body->code.count && body->marks[next] != FINISHED) {
        const struct x86_instruction *at = &body->code.items[next];

        if (body->marks[next] == ON_PATH) {
            trace->jumps--;
            return false;
        }
        body->marks[next++] = ON_PATH;
        if (at->operation == X86_RETURN)
            break;
        if (at->operation == X86_CALL) {
            enum verdict verdict = follow_call(trace, &state, at);

            is_wrapper = verdict != IS_WORK;
            is_nil = false;
            if (verdict == ENDS)
                break;
        } else if (at->operation > X86_CALL) {
            const struct x86_instruction *target =
                x86_is_direct_jump(at) ? x86_instruction_at(&body->code, at->first.value) : NULL;

            if (!is_nil || at->operation != X86_JUMP_IF_NOT_ZERO)
                is_wrapper = target && follow_path(trace, body, target, state);
            if (at->operation == X86_JUMP || (is_nil && at->operation == X86_JUMP_IF_ZERO))
                break;
        } else {
            /* Moves and padding leave the flags as they were. */
            if (at->operation != X86_MOVE && at->operation != X86_NOP)
                is_nil = tests_result(&state, at);
            execute(&state, at);
        }
    }
    trace->jumps--;
    memset(body->marks + first, FINISHED, next - first);
    return is_wrapper;
}

static bool follow_function(struct trace *trace, const struct go_function *function,
                            struct state state)
{
    struct body body = {0};
    bool is_wrapper = function->end - function->entry <= FUNCTION_BYTES_MAX &&
                      go_code_decode(trace->module, function, &body.code) && body.code.items &&
                      follow_path(trace, &body, body.code.items, state);

    free(body.code.items);
    return is_wrapper;
}

bool go_code_is_wrapper(const struct go_moduledata *module, const struct go_function *function,
                        struct go_wrapper *wrapper)
{
    struct trace trace = {.module = module, .wrapper = wrapper};
    struct state state = {
        .registers = {[X86_DX].kind = VALUE_CAPTURED, [X86_SP].kind = VALUE_STACK}};

    *wrapper = (struct go_wrapper){.entry = function->entry};
    if (!follow_function(&trace, function, state) || !trace.return_address)
        return false;
    wrapper->return_offset = (int32_t)(trace.return_address - function->entry);
    return true;
}
