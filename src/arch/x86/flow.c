#include "arch/x86/flow.h"

#include <string.h>

static struct x86_value unknown(struct x86_flow *flow)
{
    return (struct x86_value){--flow->unknowns, 0};
}

void x86_flow_add_fact(struct x86_flow *flow, struct x86_fact fact)
{
    fact.function = flow->function;
    if (fact.place.base != X86_BASE_STACK)
        *vec_push(&flow->facts) = fact;
}

static struct x86_value load(struct x86_flow *flow, const struct x86_state *state,
                             struct x86_value place, unsigned size)
{
    for (size_t i = 0; place.base == X86_BASE_STACK && i < state->slot_count; i++) {
        if (state->slots[i].offset == place.offset && state->slots[i].size == size)
            return state->slots[i].value;
    }
    x86_flow_add_fact(flow, (struct x86_fact){X86_FACT_READ, size, .place = place});
    if (place.base == X86_BASE_STACK || size != X86_WORD)
        return unknown(flow);
    return (struct x86_value){
        X86_BASE_LOADED + (int64_t)intern_add(&flow->loads, &place, sizeof place), 0};
}

void x86_flow_forget_slots(struct x86_state *state, int64_t low, int64_t high)
{
    size_t kept = 0;

    for (size_t i = 0; i < state->slot_count; i++) {
        struct x86_slot slot = state->slots[i];

        if (slot.offset > high || (slot.offset < low && (uint64_t)low - slot.offset >= slot.size))
            state->slots[kept++] = slot;
    }
    state->slot_count = kept;
}

static void store(struct x86_flow *flow, struct x86_state *state, struct x86_value place,
                  unsigned size, struct x86_value value)
{
    x86_flow_add_fact(flow, (struct x86_fact){X86_FACT_WRITE, size, place, .value = value});
    if (place.base != X86_BASE_STACK)
        return;
    x86_flow_forget_slots(state, place.offset, x86_plus(place, size - 1ULL).offset);
    if ((size == X86_WORD || (size == 1 && flow->keeps_bytes)) && state->slot_count < X86_SLOTS_MAX)
        state->slots[state->slot_count++] = (struct x86_slot){place.offset, size, value};
}

static bool is_memory(const struct x86_operand *operand)
{
    return operand->kind == X86_OPERAND_FIELD || operand->kind == X86_OPERAND_GLOBAL;
}

static struct x86_value place_of(const struct x86_state *state, const struct x86_operand *operand)
{
    return operand->kind == X86_OPERAND_GLOBAL
               ? (struct x86_value){X86_BASE_ZERO, operand->value}
               : x86_plus(state->registers[operand->reg], operand->value);
}

struct x86_value x86_flow_operand(struct x86_flow *flow, const struct x86_state *state,
                                  const struct x86_operand *operand)
{
    if (operand->kind == X86_OPERAND_CONSTANT)
        return (struct x86_value){X86_BASE_ZERO, operand->value};
    if (operand->kind == X86_OPERAND_THREAD_LOCAL && operand->value == 0)
        return (struct x86_value){X86_BASE_THREAD_LOCAL, 0};
    if (is_memory(operand))
        return load(flow, state, place_of(state, operand), operand->size);
    if (operand->kind == X86_OPERAND_ELEMENT)
        x86_flow_add_fact(flow, (struct x86_fact){X86_FACT_INDEX, operand->size,
                                                  .place = place_of(state, operand)});
    if (operand->kind == X86_OPERAND_REGISTER &&
        (operand->size == X86_WORD || state->registers[operand->reg].base == X86_BASE_ZERO))
        return state->registers[operand->reg];
    return unknown(flow);
}

void x86_flow_clobber(struct x86_flow *flow, struct x86_state *state, unsigned registers)
{
    for (unsigned reg = 0; reg < X86_NO_REGISTER; reg++) {
        if (registers & 1U << reg)
            state->registers[reg] = unknown(flow);
    }
}

/* What the instruction leaves in its first operand. */
static struct x86_value result_of(struct x86_flow *flow, struct x86_state *state,
                                  const struct x86_instruction *at)
{
    if (at->operation == X86_LOAD_ADDRESS)
        return is_memory(&at->second) ? place_of(state, &at->second) : unknown(flow);
    if (at->operation == X86_MOVE)
        return x86_flow_operand(flow, state, &at->second);

    struct x86_value left = x86_flow_operand(flow, state, &at->first);
    struct x86_value right = x86_flow_operand(flow, state, &at->second);

    if (at->effect == X86_ADD && left.base == X86_BASE_THREAD_LOCAL)
        return left;
    if (at->effect == X86_ADD && right.base == X86_BASE_ZERO)
        return x86_plus(left, right.offset);
    if (at->effect == X86_SUBTRACT && right.base == X86_BASE_ZERO)
        return x86_plus(left, -(uint64_t)right.offset);
    return unknown(flow);
}

void x86_flow_step(struct x86_flow *flow, struct x86_state *state, const struct x86_instruction *at)
{
    struct x86_value *sp = &state->registers[X86_SP];

    if (at->effect == X86_PUSH) {
        struct x86_value value = x86_flow_operand(flow, state, &at->first);

        *sp = x86_plus(*sp, -X86_WORD);
        store(flow, state, *sp, X86_WORD, value);
    } else if (at->effect == X86_POP) {
        state->registers[at->first.reg] = load(flow, state, *sp, X86_WORD);
        *sp = x86_plus(*sp, X86_WORD);
    } else if (at->operation != X86_NOP) {
        struct x86_value result = result_of(flow, state, at);

        if (is_memory(&at->first)) {
            struct x86_value place = place_of(state, &at->first);

            /* An operand that is wider than a word is a vector, as in `movups [rsp], xmm15`. */
            if (at->operation == X86_MOVE ||
                (at->first.size > X86_WORD && place.base == X86_BASE_STACK))
                store(flow, state, place, at->first.size, result);
            if (at->operation == X86_COMPARE_EXCHANGE)
                x86_flow_add_fact(
                    flow, (struct x86_fact){X86_FACT_EXCHANGE, at->first.size, .place = place});
        }
        x86_flow_clobber(flow, state, at->written);
        if (at->first.kind == X86_OPERAND_REGISTER && at->written & 1U << at->first.reg)
            state->registers[at->first.reg] = result;
    }
}

struct x86_state x86_flow_enter(struct x86_flow *flow, enum x86_register argument)
{
    struct x86_state state = {0};

    x86_flow_clobber(flow, &state, ~0U);
    state.registers[argument].base = X86_BASE_ARGUMENT;
    state.registers[X86_SP].base = X86_BASE_STACK;
    return state;
}

void x86_flow_free(struct x86_flow *flow)
{
    free(flow->facts.items);
    intern_clear(&flow->loads);
}

bool x86_flow_source(const struct x86_flow *flow, int64_t base, struct x86_value *place)
{
    if (base < X86_BASE_LOADED)
        return false;
    memcpy(place, intern_bytes(&flow->loads, base - X86_BASE_LOADED), sizeof *place);
    return true;
}

bool x86_flow_writes(const struct x86_flow *flow, struct x86_value place)
{
    vec_each (fact, &flow->facts) {
        if (fact->action == X86_FACT_WRITE && x86_equal(fact->place, place))
            return true;
    }
    return false;
}
