/* Both ways of each branch are taken, the shortest path first, which is the one that finds a lazily
 * made object in place. No condition is evaluated, and only the stack remembers what is written. */
#include "runtimes/crystal/x86_flow.h"

#include <stdlib.h>
#include <string.h>

#define STEPS_MAX 400000
#define SLOTS_MAX 48
#define PATHS_MAX 128
/* Two, because a compiler joins the stores of an if and an else that differ only in their place. */
#define VISITS_MAX 2
#define CALL_LENGTH 50
#define WORD 8

struct state {
    struct flow_value registers[X86_NO_REGISTER + 1];
    struct slot {
        int64_t offset;
        struct flow_value value;
    } slots[SLOTS_MAX];
    size_t slot_count;
};

struct path {
    const struct x86_instruction *at;
    size_t length;
    struct state state;
};

struct process_tracker {
    const struct flow_request *request;
    struct flow flow;
    struct intern explored; /* functions */
    VEC(unsigned) depths;   /* to which each has been */
    const x86_code *function;
    int64_t unknowns;
    size_t steps;
};

/* One call of one function. */
struct visit {
    const x86_code *function;
    unsigned depth;
    uint8_t *counts; /* by instruction */
    VEC(struct path) paths;
    bool has_returned, has_called;
    struct state at_return, after_call; /* the first of each */
};

static struct flow_value unknown(struct process_tracker *tracker)
{
    return (struct flow_value){--tracker->unknowns, 0};
}

static void add_fact(struct process_tracker *tracker, struct flow_fact fact)
{
    fact.function = tracker->function;
    if (fact.place.base != FLOW_STACK)
        *vec_push(&tracker->flow.facts) = fact;
}

static struct flow_value load(struct process_tracker *tracker, const struct state *state,
                              struct flow_value place, unsigned size)
{
    for (size_t i = 0; place.base == FLOW_STACK && size == WORD && i < state->slot_count; i++) {
        if (state->slots[i].offset == place.offset)
            return state->slots[i].value;
    }
    add_fact(tracker, (struct flow_fact){FLOW_READ, size, .place = place});
    if (place.base == FLOW_STACK || size != WORD)
        return unknown(tracker);
    return (struct flow_value){
        FLOW_LOADED + (int64_t)intern_add(&tracker->flow.loads, &place, sizeof place), 0};
}

static void forget_slots(struct state *state, int64_t low, int64_t high)
{
    size_t kept = 0;

    for (size_t i = 0; i < state->slot_count; i++) {
        if (state->slots[i].offset < low || state->slots[i].offset > high)
            state->slots[kept++] = state->slots[i];
    }
    state->slot_count = kept;
}

/* The code is not to be trusted, so its sums must not overflow. */
static struct flow_value plus(struct flow_value value, uint64_t amount)
{
    return (struct flow_value){value.base, (int64_t)((uint64_t)value.offset + amount)};
}

static void store(struct process_tracker *tracker, struct state *state, struct flow_value place,
                  unsigned size, struct flow_value value)
{
    add_fact(tracker, (struct flow_fact){FLOW_WRITE, size, place, .value = value});
    if (place.base != FLOW_STACK)
        return;
    forget_slots(state, plus(place, 1 - WORD).offset, plus(place, size - 1ULL).offset);
    if (size == WORD && state->slot_count < SLOTS_MAX)
        state->slots[state->slot_count++] = (struct slot){place.offset, value};
}

static bool is_memory(const struct x86_operand *operand)
{
    return operand->kind == X86_OPERAND_FIELD || operand->kind == X86_OPERAND_GLOBAL;
}

static struct flow_value place_of(const struct state *state, const struct x86_operand *operand)
{
    return operand->kind == X86_OPERAND_GLOBAL
               ? (struct flow_value){FLOW_ZERO, operand->value}
               : plus(state->registers[operand->reg], operand->value);
}

static struct flow_value value_of(struct process_tracker *tracker, const struct state *state,
                                  const struct x86_operand *operand)
{
    if (operand->kind == X86_OPERAND_CONSTANT)
        return (struct flow_value){FLOW_ZERO, operand->value};
    if (operand->kind == X86_OPERAND_THREAD_LOCAL && operand->value == 0)
        return (struct flow_value){FLOW_THREAD_LOCAL, 0};
    if (is_memory(operand))
        return load(tracker, state, place_of(state, operand), operand->size);
    if (operand->kind == X86_OPERAND_ELEMENT)
        add_fact(tracker,
                 (struct flow_fact){FLOW_INDEX, operand->size, .place = place_of(state, operand)});
    if (operand->kind == X86_OPERAND_REGISTER &&
        (operand->size == WORD || state->registers[operand->reg].base == FLOW_ZERO))
        return state->registers[operand->reg];
    return unknown(tracker);
}

static void clobber(struct process_tracker *tracker, struct state *state, unsigned registers)
{
    for (unsigned reg = 0; reg < X86_NO_REGISTER; reg++) {
        if (registers & 1U << reg)
            state->registers[reg] = unknown(tracker);
    }
}

/* What the instruction leaves in its first operand. */
static struct flow_value result_of(struct process_tracker *tracker, struct state *state,
                                   const struct x86_instruction *at)
{
    if (at->operation == X86_LOAD_ADDRESS)
        return is_memory(&at->second) ? place_of(state, &at->second) : unknown(tracker);
    if (at->operation == X86_MOVE || at->effect == X86_MOVE_IF)
        return value_of(tracker, state, &at->second);

    struct flow_value left = value_of(tracker, state, &at->first);
    struct flow_value right = value_of(tracker, state, &at->second);

    if (at->effect == X86_ADD && left.base == FLOW_THREAD_LOCAL)
        return left;
    if (at->effect == X86_ADD && right.base == FLOW_ZERO)
        return plus(left, right.offset);
    if (at->effect == X86_SUBTRACT && right.base == FLOW_ZERO)
        return plus(left, -(uint64_t)right.offset);
    return unknown(tracker);
}

static void compute(struct process_tracker *tracker, struct state *state,
                    const struct x86_instruction *at)
{
    struct flow_value *sp = &state->registers[X86_SP];

    if (at->effect == X86_PUSH) {
        struct flow_value value = value_of(tracker, state, &at->first);

        *sp = plus(*sp, -WORD);
        store(tracker, state, *sp, WORD, value);
    } else if (at->effect == X86_POP) {
        state->registers[at->first.reg] = load(tracker, state, *sp, WORD);
        *sp = plus(*sp, WORD);
    } else if (at->operation != X86_NOP) {
        struct flow_value result = result_of(tracker, state, at);

        if (is_memory(&at->first) && at->operation == X86_MOVE)
            store(tracker, state, place_of(state, &at->first), at->first.size, result);
        if (is_memory(&at->first) && at->operation == X86_COMPARE_EXCHANGE)
            add_fact(tracker, (struct flow_fact){FLOW_EXCHANGE, at->first.size,
                                                 .place = place_of(state, &at->first)});
        clobber(tracker, state, at->written);
        if (at->first.kind == X86_OPERAND_REGISTER && at->written & 1U << at->first.reg)
            state->registers[at->first.reg] = result;
    }
}

static bool can_return(const x86_code *function)
{
    vec_each (at, function) {
        if (at->operation == X86_RETURN || crystal_is_tail_jump(function, at) ||
            (at->operation == X86_JUMP && at->first.kind != X86_OPERAND_CONSTANT))
            return true;
    }
    return false;
}

static const x86_code *callee_of(const struct process_tracker *tracker, struct flow_value callee)
{
    for (const uint64_t *leaf = tracker->request->leaves; leaf && *leaf; leaf++) {
        if (*leaf == (uint64_t)callee.offset)
            return NULL;
    }
    if (callee.base != FLOW_ZERO || crystal_code_import_at(tracker->request->code, callee.offset))
        return NULL;
    return crystal_code_function(tracker->request->code, callee.offset);
}

static void follow(struct process_tracker *tracker, struct visit *visit, const struct state *entry);

/* False if the callee never returns. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the request says */
static bool call(struct process_tracker *tracker, unsigned depth, struct state *state,
                 const struct x86_instruction *at)
{
    struct flow_value target = value_of(tracker, state, &at->first), result = unknown(tracker);
    struct visit callee = {.function = depth ? callee_of(tracker, target) : NULL, depth - 1};
    struct flow_value sp = state->registers[X86_SP];

    add_fact(tracker, (struct flow_fact){FLOW_CALL, 0, target, state->registers[X86_DI],
                                         .second_argument = state->registers[X86_SI]});
    if (callee.function && !can_return(callee.function))
        return false;
    if (callee.function) {
        state->registers[X86_SP] = plus(sp, at->operation == X86_CALL ? -WORD : 0);
        follow(tracker, &callee, state);
        state->registers[X86_SP] = sp;
    }
    if (callee.has_returned) {
        result = callee.at_return.registers[X86_AX];
        state->slot_count = callee.at_return.slot_count;
        memcpy(state->slots, callee.at_return.slots, sizeof state->slots);
        forget_slots(state, INT64_MIN, plus(sp, -1).offset);
    }
    clobber(tracker, state, ~X86_CALLEE_SAVED);
    state->registers[X86_AX] = result;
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

static void note_return(struct visit *visit, const struct state *state)
{
    if (!visit->has_returned)
        visit->at_return = *state;
    visit->has_returned = true;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void branch(struct process_tracker *tracker, struct visit *visit, struct path *path)
{
    const struct x86_instruction *at = path->at;

    if (at->operation != X86_CALL && at->operation != X86_JUMP && at->operation != X86_RETURN)
        add_path(visit, at + 1, path);
    if (at->operation == X86_RETURN) {
        note_return(visit, &path->state);
    } else if (at->operation == X86_CALL) {
        path->length += CALL_LENGTH;
        if (call(tracker, visit->depth, &path->state, at))
            add_path(visit, at + 1, path);
        if (!visit->has_called && at->first.kind != X86_OPERAND_CONSTANT) {
            visit->after_call = path->state;
            visit->has_called = true;
        }
    } else if (crystal_is_tail_jump(visit->function, at)) {
        if (call(tracker, visit->depth, &path->state, at))
            note_return(visit, &path->state);
    } else if (at->first.kind == X86_OPERAND_CONSTANT) {
        add_path(visit, x86_instruction_at(visit->function, at->first.value), path);
    }
}

/* Takes the shortest path on to where it forks or meets another. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void advance(struct process_tracker *tracker, struct visit *visit)
{
    const struct x86_instruction *end = visit->function->items + visit->function->count;
    struct path *shortest = visit->paths.items;

    vec_each (other, &visit->paths)
        shortest = other->length < shortest->length ? other : shortest;

    struct path path = *shortest;
    tracker->function = visit->function;
    *shortest = visit->paths.items[--visit->paths.count];
    for (tracker->steps++; visit->counts[path.at - visit->function->items] < VISITS_MAX;) {
        visit->counts[path.at - visit->function->items]++;
        tracker->steps++;
        path.length++;
        if (path.at->operation >= X86_CALL)
            return branch(tracker, visit, &path);
        /* The first path here goes both ways, and the second only the way that moves nothing. */
        bool is_fork = path.at->effect == X86_MOVE_IF;
        bool is_first = visit->counts[path.at - visit->function->items] == 1;
        if (is_fork && is_first)
            add_path(visit, path.at + 1, &path);
        if (!is_fork || is_first)
            compute(tracker, &path.state, path.at);
        path.at++;
        if (path.at == end || path.at->jumps_here)
            return add_path(visit, path.at, &path);
    }
}

/* No jump leads to a rescue clause. It has the registers that the call which raised would leave. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void follow_rescues(struct process_tracker *tracker, struct visit *visit)
{
    visit->depth = 0;
    tracker->steps = 0;
    vec_each (at, visit->function) {
        if (visit->counts[at - visit->function->items] || at->operation == X86_NOP)
            continue;
        add_fact(tracker, (struct flow_fact){.action = FLOW_RESCUE});
        add_path(visit, at, &(struct path){.state = visit->after_call});
        while (visit->paths.count && tracker->steps < STEPS_MAX)
            advance(tracker, visit);
    }
}

/* All paths of a function are taken once. After that, only the one to its result matters,
 * unless its callees can now be followed further. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void follow(struct process_tracker *tracker, struct visit *visit, const struct state *entry)
{
    uint64_t start = visit->function->items->address;
    size_t known = intern_count(&tracker->explored);
    uint32_t id = intern_add(&tracker->explored, &start, sizeof start);
    bool is_new = id == known || tracker->depths.items[id] < visit->depth;

    if (is_new)
        *(id == known ? vec_push(&tracker->depths) : &tracker->depths.items[id]) = visit->depth;
    visit->counts = xcalloc(visit->function->count, 1);
    add_path(visit, visit->function->items, &(struct path){.state = *entry});
    while (visit->paths.count && tracker->steps < STEPS_MAX && (is_new || !visit->has_returned))
        advance(tracker, visit);
    if (known == 0 && visit->has_called)
        follow_rescues(tracker, visit);
    free(visit->counts);
    free(visit->paths.items);
}

struct flow flow_follow(const struct flow_request *request)
{
    struct process_tracker tracker = {.request = request};
    struct visit visit = {.function = request->function, request->depth};
    struct state entry = {0};

    clobber(&tracker, &entry, ~0U);
    entry.registers[X86_DI].base = FLOW_FIRST_ARGUMENT;
    entry.registers[X86_SP].base = FLOW_STACK;
    if (request->function)
        follow(&tracker, &visit, &entry);
    intern_clear(&tracker.explored);
    free(tracker.depths.items);
    return tracker.flow;
}

void flow_free(struct flow *flow)
{
    free(flow->facts.items);
    intern_clear(&flow->loads);
}

bool flow_source(const struct flow *flow, int64_t base, struct flow_value *place)
{
    if (base < FLOW_LOADED)
        return false;
    memcpy(place, intern_bytes(&flow->loads, base - FLOW_LOADED), sizeof *place);
    return true;
}

bool flow_writes(const struct flow *flow, struct flow_value place)
{
    vec_each (fact, &flow->facts) {
        if (fact->action == FLOW_WRITE && flow_equal(fact->place, place))
            return true;
    }
    return false;
}
