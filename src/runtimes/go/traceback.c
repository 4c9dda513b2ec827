#include "runtimes/go/traceback.h"

#include <string.h>
#include <sys/param.h>

#include "runtimes/go/pclntab.h"

#define STEPS_MAX (2 * LISTED_FRAMES_MAX) /* hidden frames take a step too */

static const struct go_place *find_place(struct go_tracer *tracer, uint64_t pc)
{
    struct go_place *place = &tracer->places[pc % ARRAY_SIZE(tracer->places)];
    struct go_function function;
    char name[GO_SHORT_NAME_MAX];

    if (place->pc == pc)
        return place;
    *place = (struct go_place){.pc = pc};

    const struct go_file *file = go_files_function_at(tracer->view->files, pc, &function);

    if (!file || !go_image_read_string(file->data.image, function.name, name, sizeof name))
        return place;

    const struct go_moduledata *module = &file->data;
    uint64_t in_file = pc - file->module->bias;

    place->frame_bytes = go_pclntab_frame_bytes(module, &function, in_file);
    place->is_known = place->frame_bytes <= INT32_MAX;
    place->is_wrapper = go_pclntab_is_in_wrapper(module, &function, in_file - 1);
    place->is_entry = in_file == function.entry;
    place->is_outermost = strcmp(name, "runtime.goexit") == 0;
    place->is_injected = strcmp(name, "runtime.asyncPreempt") == 0 ||
                         strcmp(name, "runtime.sigpanic") == 0 ||
                         strcmp(name, "runtime.debugCallV2") == 0;
    return place;
}

/* Addresses only go up, and the window follows them. It starts at stack->sp. */
static bool read_word(const struct process *process, struct go_stack *stack, uint64_t address,
                      uint64_t *word)
{
    if (address < stack->sp || address >= stack->top || stack->top - address < sizeof *word)
        return false;
    if (address - stack->sp + sizeof *word > stack->window_size) {
        stack->sp = address;
        stack->window_size = MIN(stack->top - address, GO_STACK_WINDOW_BYTES);
        if (!process_read(process, address, stack->window, stack->window_size))
            return false;
    }
    memcpy(word, stack->window + (address - stack->sp), sizeof *word);
    return true;
}

void go_traceback(struct go_tracer *tracer, struct go_stack stack, struct go_traceback *traceback)
{
    uint64_t pc = stack.pc, sp = stack.sp;
    bool is_interrupted = false;

    traceback->count = 0;
    for (int step = 0; step < STEPS_MAX; step++) {
        const struct go_place *place = find_place(tracer, pc);

        if (!place->is_known)
            break;
        if (place->is_outermost) {
            traceback->status = STACK_COMPLETE;
            return;
        }
        if (traceback->count == LISTED_FRAMES_MAX)
            break;
        if (!place->is_wrapper || traceback->count == 0)
            traceback->frames[traceback->count++] = is_interrupted || place->is_entry ? pc : pc - 1;
        is_interrupted = place->is_injected;
        if (!read_word(tracer->view->process, &stack, sp + GO_RETURN_OFFSET(place->frame_bytes),
                       &pc))
            break;
        sp += (uint64_t)place->frame_bytes + CALL_PUSH_BYTES;
    }
    traceback->status = traceback->count ? STACK_TRUNCATED : STACK_UNAVAILABLE;
}
