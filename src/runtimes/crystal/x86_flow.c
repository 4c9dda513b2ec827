/* Both ways of each branch are taken, the shortest path first. That is the path on which a lazily
 * created object already exists, so it shows where the object is kept. */
#include "runtimes/crystal/x86_flow.h"

#include <string.h>

#define STEPS_MAX 400000
#define PATHS_MAX 128
/* Of each instruction. A compiler merges an if and an else that only store to different places. */
#define VISITS_MAX 2
/* What a call adds to the length of a path, in instructions. */
#define CALL_LENGTH 50

struct path {
    const struct x86_instruction *at;
    size_t length;
    struct x86_state state;
};

struct explorer {
    struct crystal_code *code;
    const uint64_t *leaves;
    struct x86_flow flow;
    struct intern explored; /* the addresses of functions */
    VEC(unsigned) depths;   /* for each of those, how deep its calls have been followed */
    size_t steps;
};

/* One call of one function. */
struct visit {
    const x86_code *function;
    unsigned depth;
    uint8_t *counts; /* by instruction */
    VEC(struct path) paths;
    bool has_returned, has_called;
    struct x86_state at_return, after_call; /* the first of each */
};

static bool can_return(const x86_code *function)
{
    vec_each (at, function) {
        if (at->operation == X86_RETURN || x86_is_tail_jump(function, at) ||
            (at->operation == X86_JUMP && at->first.kind != X86_OPERAND_CONSTANT))
            return true;
    }
    return false;
}

static const x86_code *callee_of(const struct explorer *explorer, struct x86_value callee)
{
    for (const uint64_t *leaf = explorer->leaves; leaf && *leaf; leaf++) {
        if (*leaf == (uint64_t)callee.offset)
            return NULL;
    }
    if (callee.base != X86_BASE_ZERO || crystal_code_import_at(explorer->code, callee.offset))
        return NULL;
    return crystal_code_function(explorer->code, callee.offset);
}

static void follow(struct explorer *explorer, struct visit *visit, const struct x86_state *entry);

/* False if the callee never returns. It recurses no deeper than `depth`. */
static bool call(struct explorer *explorer, unsigned depth, struct x86_state *state,
                 const struct x86_instruction *at)
{
    struct x86_value target = x86_flow_operand(&explorer->flow, state, &at->first);
    struct visit callee = {.function = depth ? callee_of(explorer, target) : NULL, depth - 1};
    struct x86_value sp = state->registers[X86_SP];

    x86_flow_add_fact(&explorer->flow,
                      (struct x86_fact){X86_FACT_CALL, 0, target, state->registers[X86_DI],
                                        .second_argument = state->registers[X86_SI]});
    if (callee.function && !can_return(callee.function))
        return false;
    if (callee.function) {
        state->registers[X86_SP] = x86_plus(sp, at->operation == X86_CALL ? -X86_WORD : 0);
        follow(explorer, &callee, state);
        state->registers[X86_SP] = sp;
    }
    x86_flow_clobber(&explorer->flow, state, ~X86_CALLEE_SAVED);
    if (callee.has_returned) {
        state->registers[X86_AX] = callee.at_return.registers[X86_AX];
        state->slot_count = callee.at_return.slot_count;
        memcpy(state->slots, callee.at_return.slots, sizeof state->slots);
        x86_flow_forget_slots(state, INT64_MIN, x86_plus(sp, -1).offset);
    }
    return true;
}

static void add_path(struct visit *visit, const struct x86_instruction *at, const struct path *from)
{
    if (!at || at == visit->function->items + visit->function->count ||
        visit->paths.count == PATHS_MAX)
        return;

    struct path *path = vec_push(&visit->paths);
    *path = *from;
    path->at = at;
}

static void note_return(struct visit *visit, const struct x86_state *state)
{
    if (!visit->has_returned)
        visit->at_return = *state;
    visit->has_returned = true;
}

static void branch(struct explorer *explorer, struct visit *visit, struct path *path)
{
    const struct x86_instruction *at = path->at;

    if (at->operation != X86_CALL && at->operation != X86_JUMP && at->operation != X86_RETURN)
        add_path(visit, at + 1, path);
    if (at->operation == X86_RETURN) {
        note_return(visit, &path->state);
    } else if (at->operation == X86_CALL) {
        path->length += CALL_LENGTH;
        if (call(explorer, visit->depth, &path->state, at))
            add_path(visit, at + 1, path);
        if (!visit->has_called && at->first.kind != X86_OPERAND_CONSTANT) {
            visit->after_call = path->state;
            visit->has_called = true;
        }
    } else if (x86_is_tail_jump(visit->function, at)) {
        if (call(explorer, visit->depth, &path->state, at))
            note_return(visit, &path->state);
    } else {
        add_path(visit, x86_jump_target(visit->function, at), path);
    }
}

/* Takes the shortest path on to where it forks or meets another. */
static void advance(struct explorer *explorer, struct visit *visit)
{
    const struct x86_instruction *end = visit->function->items + visit->function->count;
    struct path *shortest = visit->paths.items;

    vec_each (other, &visit->paths)
        shortest = other->length < shortest->length ? other : shortest;

    struct path path = *shortest;
    explorer->flow.function = visit->function;
    *shortest = visit->paths.items[--visit->paths.count];
    for (explorer->steps++; visit->counts[path.at - visit->function->items] < VISITS_MAX;) {
        visit->counts[path.at - visit->function->items]++;
        explorer->steps++;
        path.length++;
        if (path.at->operation >= X86_CALL)
            return branch(explorer, visit, &path);
        if (path.at->effect != X86_MOVE_IF) {
            x86_flow_step(&explorer->flow, &path.state, path.at);
        } else if (visit->counts[path.at - visit->function->items] == 1) {
            /* The first path to a cmov goes both ways. The second only moves nothing. */
            struct x86_instruction move = *path.at;

            move.operation = X86_MOVE;
            add_path(visit, path.at + 1, &path);
            x86_flow_step(&explorer->flow, &path.state, &move);
        }
        path.at++;
        if (path.at == end || path.at->jumps_here)
            return add_path(visit, path.at, &path);
    }
}

/* No jump leads to a rescue clause. It has the registers that the call which raised would leave. */
static void follow_rescues(struct explorer *explorer, struct visit *visit)
{
    visit->depth = 0;
    explorer->steps = 0;
    vec_each (at, visit->function) {
        if (visit->counts[at - visit->function->items] || at->operation == X86_NOP)
            continue;
        x86_flow_add_fact(&explorer->flow, (struct x86_fact){.action = X86_FACT_LANDING_PAD});
        add_path(visit, at, &(struct path){.state = visit->after_call});
        while (visit->paths.count && explorer->steps < STEPS_MAX)
            advance(explorer, visit);
    }
}

/* All paths of a function are taken once. After that, only the one to its result matters,
 * unless its callees can now be followed further. */
static void follow(struct explorer *explorer, struct visit *visit, const struct x86_state *entry)
{
    uint64_t start = visit->function->items->address;
    size_t known = intern_count(&explorer->explored);
    uint32_t id = intern_add(&explorer->explored, &start, sizeof start);
    bool is_new = id == known || explorer->depths.items[id] < visit->depth;

    if (is_new)
        *(id == known ? vec_push(&explorer->depths) : &explorer->depths.items[id]) = visit->depth;
    visit->counts = xcalloc(visit->function->count, 1);
    add_path(visit, visit->function->items, &(struct path){.state = *entry});
    while (visit->paths.count && explorer->steps < STEPS_MAX && (is_new || !visit->has_returned))
        advance(explorer, visit);
    if (known == 0 && visit->has_called)
        follow_rescues(explorer, visit);
    free(visit->counts);
    free(visit->paths.items);
}

struct x86_flow crystal_flow_of(struct crystal_code *code, const x86_code *function, unsigned depth,
                                const uint64_t *leaves)
{
    struct explorer explorer = {.code = code, .leaves = leaves};
    struct x86_state entry = x86_flow_enter(&explorer.flow, X86_DI);

    if (function)
        follow(&explorer, &(struct visit){.function = function, depth}, &entry);
    intern_clear(&explorer.explored);
    free(explorer.depths.items);
    return explorer.flow;
}
