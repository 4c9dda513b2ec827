#include "top/fiber_stack.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "capture/dump/dumper.h"
#include "capture/profile/stacks.h"

#define SAMPLE_FOR_S 2
#define READ_EVERY_NS NS_PER_S
/* Reading a stack lists all fibers, so it is limited to 1/50 of a core. */
#define PAUSE_PER_READING 50

#define remark(stack, ...) snprintf((stack)->remark, sizeof(stack)->remark, __VA_ARGS__)

static void clear(struct fiber_stack *stack)
{
    dump_release(&stack->dump);
    stack->dump = (struct dump){.filter.fiber = stack->fiber};
}

static void stop_sampling(struct fiber_stack *stack)
{
    if (stack->session)
        session_free(stack->session);
    if (stack->stacks)
        stacks_free(stack->stacks);
    stack->session = NULL;
    stack->stacks = NULL;
    stack->wants_samples = false;
    stack->due_ns = INT64_MAX;
}

void fiber_stack_open(struct fiber_stack *stack, uint64_t fiber)
{
    stop_sampling(stack);
    stack->fiber = fiber;
    clear(stack);
    remark(stack, "Reading…");
    stack->due_ns = fiber ? 0 : INT64_MAX;
}

void fiber_stack_sample(struct fiber_stack *stack)
{
    if (stack->wants_samples)
        return;
    clear(stack);
    remark(stack, "Sampling for %ds…", SAMPLE_FOR_S);
    stack->wants_samples = true;
    stack->due_ns = 0;
}

const struct dump_traits *fiber_stack_traits(const struct fiber_stack *stack)
{
    return stack->dump.clusters.count ? stack->dump.clusters.items[0].traits : NULL;
}

static void read_from_memory(struct fiber_stack *stack, bool (*is_needed_elsewhere)(void))
{
    struct dump dump = {.filter.fiber = stack->fiber};
    int64_t start_ns = now_ns();
    struct error error;
    enum dumper_result result =
        dumper_read(stack->options.pid, stack->options.runtime, is_needed_elsewhere, &dump, &error);
    int64_t end_ns = now_ns();

    if (result == DUMPER_DONE && !dump.fibers.count && is_needed_elsewhere()) {
        dump_release(&dump);
        return;
    }
    clear(stack);
    stack->dump = dump;
    stack->due_ns = end_ns + MAX((end_ns - start_ns) * PAUSE_PER_READING, READ_EVERY_NS);
    if (result == DUMPER_CANNOT_LIST) {
        remark(stack, "This runtime's stacks cannot be read from memory. Press s to sample.");
        stack->due_ns = INT64_MAX;
    } else if (result == DUMPER_FAILED) {
        remark(stack, "%s", error.message);
    } else if (!dump.fibers.count) {
        remark(stack, "%s",
               dump.unread_fibers ? "The fiber could not be read." : "The fiber has ended.");
    } else if (fiber_stack_traits(stack)->stack_status == STACK_RUNNING) {
        remark(stack, "It is running, so its stack cannot be read. Press s to sample.");
    } else {
        stack->remark[0] = '\0';
    }
}

static void start_sampling(struct fiber_stack *stack)
{
    struct session_options options = stack->options;
    struct error error;

    stack->stacks = options.stacks = stacks_new(&(struct stacks_options){
        .kind = PROFILE_CPU, .fiber = stack->fiber, .runtime = options.runtime});
    options.governor.mode = MODE_SAMPLE;
    stack->session = session_start(&options, &error);
    stack->due_ns = now_ns() + SAMPLE_FOR_S * NS_PER_S;
    if (stack->session)
        return;
    remark(stack, "%s", error.message);
    stop_sampling(stack);
}

/* Samples that differ only in addresses or lines count as one stack. Returns its count. */
static int64_t keep_commonest(struct fiber_stack *stack, const struct profile *profile)
{
    struct dump_traits *traits = xcalloc(2, sizeof *traits), *best = traits + 1;
    struct intern seen = {0};
    AUTO_FREE VEC(int64_t) counts = {0};
    int64_t most = 0;

    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        struct profile_sample sample = profile_sample(profile, i);
        const char *functions[DUMP_FRAMES_MAX];
        size_t depth = 0;

        for (size_t j = 0; j < sample.depth; j++) {
            struct profile_location location = profile_location(profile, sample.stack[j]);

            for (size_t k = 0; k < location.frame_count && depth < DUMP_FRAMES_MAX; k++) {
                const struct profile_frame *frame = &location.frames[k];

                functions[depth] = frame->function;
                traits->frames[depth++] =
                    dump_frame(&stack->dump, frame->function, frame->file, frame->line);
            }
        }
        traits->frame_count = depth;

        uint32_t index = intern_add(&seen, functions, depth * sizeof *functions);
        int64_t *count = vec_at(&counts, index);
        *count += sample.count;
        if (*count > most) {
            most = *count;
            *best = *traits;
        }
    }
    best->phase = PHASE_NONE;
    if (most)
        dump_add_fiber(&stack->dump, (struct dump_fiber){.id = stack->fiber}, best);
    intern_clear(&seen);
    free(traits);
    return most;
}

static void finish_sampling(struct fiber_stack *stack)
{
    struct session_status status;

    session_end(stack->session);
    session_status(stack->session, &status);

    const struct profile *profile =
        status.state == TRACKER_FAILED ? NULL : stacks_finish(stack->stacks, &status.error);
    int64_t most = profile ? keep_commonest(stack, profile) : 0;
    if (!profile)
        remark(stack, "%s", status.error.message);
    else if (!most)
        remark(stack, "No sample in %ds found it on a CPU.", SAMPLE_FOR_S);
    else
        remark(stack, "Its commonest stack on a CPU: %" PRId64 " of %" PRId64 " samples in %ds.",
               most, profile->total_count, SAMPLE_FOR_S);
    stop_sampling(stack);
}

void fiber_stack_update(struct fiber_stack *stack, bool (*is_needed_elsewhere)(void))
{
    if (stack->session)
        finish_sampling(stack);
    else if (stack->wants_samples)
        start_sampling(stack);
    else
        read_from_memory(stack, is_needed_elsewhere);
}
