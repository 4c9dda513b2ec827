#include "runtimes/crystal/stacks.h"

#include <stdlib.h>
#include <string.h>

#define STACK_BYTES_MAX (256 << 10)

/* The stack's end is not known, and most are short. So the copy grows for as long as it must. */
struct unwind_result crystal_unwind_live(const struct process *process, struct unwinder *unwinder,
                                         struct unwind_input from, uint64_t *addresses,
                                         size_t capacity)
{
    struct unwind_input input = {from.ip, from.sp, from.fp, .stack_size = 0};
    struct unwind_result result = {.is_truncated = true};
    uint8_t *copy = malloc(STACK_BYTES_MAX);
    bool has_more = copy != NULL;

    input.stack = copy;
    for (size_t pages = 1; has_more && result.is_truncated && result.count < capacity; pages *= 2) {
        for (size_t i = 0; has_more && i < pages; i++) {
            uint64_t at = input.sp + input.stack_size;
            size_t size = PAGE_BYTES - at % PAGE_BYTES;

            has_more = input.stack_size + size <= STACK_BYTES_MAX &&
                       process_read(process, at, copy + input.stack_size, size);
            input.stack_size += has_more ? size : 0;
        }
        if (input.stack_size)
            result = unwind(unwinder, &input, addresses, capacity);
    }
    free(copy);
    return result;
}

/* Whether the fiber is still parked where it was when the sample was taken. */
static bool is_in_place(const struct process *process, const struct unwind_input *resting)
{
    uint64_t words[8];

    return resting->stack_size > 0 && resting->stack_size + sizeof *words <= sizeof words &&
           process_read(process, resting->sp - sizeof *words, words,
                        resting->stack_size + sizeof *words) &&
           words[0] == resting->ip && memcmp(words + 1, resting->stack, resting->stack_size) == 0;
}

/* A sample holds only the top of a parked stack, and Crystal keeps no frame pointers to go by. */
struct unwind_result crystal_unwind(struct runtime *runtime, const struct captured_stack *stack,
                                    uint64_t *addresses, size_t capacity)
{
    struct unwind_input resting = stack->resting;

    if (stack->thread.ip || !resting.ip || !capacity)
        return unwind(stack->unwinder, &stack->thread, addresses, capacity);

    resting.ip--;
    if (is_in_place(runtime->process, &stack->resting)) {
        struct unwind_result result =
            crystal_unwind_live(runtime->process, stack->unwinder, resting, addresses, capacity);

        if (result.count && is_in_place(runtime->process, &stack->resting))
            return result;
    }
    addresses[0] = resting.ip;
    return (struct unwind_result){1, true};
}
