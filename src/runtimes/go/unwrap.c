#include "runtimes/go/unwrap.h"

#include <sys/param.h>

#include "runtimes/go/wrappers.h"

#define SCANNED_WORDS 1024

/* The function of the frame that returns to `return_address`, among the first `*count`; or 0. */
static uint64_t callee_in_frames(const struct go_view *view, const uint64_t *frames, size_t *count,
                                 uint64_t return_address)
{
    for (size_t i = *count; i-- > 1;) {
        if (frames[i] == return_address - 1) {
            *count = i;
            return go_files_entry_of(view->files, frames[i - 1]);
        }
    }
    return 0;
}

/*
 * A running goroutine's registers cannot be read, but each call that the function has made has left
 * a return address one frame below its own, which is at `slot`. An earlier goroutine on the same
 * stack may have left others, and then the result is 0.
 */
static uint64_t callee_by_scan(const struct go_view *view, uint64_t slot, uint64_t stack_low)
{
    uint64_t words[SCANNED_WORDS], callee = 0;
    size_t count = slot > stack_low ? MIN((slot - stack_low) / sizeof *words, SCANNED_WORDS) : 0;

    if (!process_read(view->process, slot - count * sizeof *words, words, count * sizeof *words))
        return 0;
    for (size_t i = 0; i < count; i++) {
        struct go_function function;
        const struct go_file *file = go_files_function_at(view->files, words[i], &function);
        uint64_t bias = file ? file->module->bias : 0;

        if (!file || words[i] == function.entry + bias ||
            go_pclntab_frame_bytes(&file->data, &function, words[i] - bias) !=
                (count - i - 1) * sizeof *words)
            continue;
        if (callee && callee != function.entry + bias)
            return 0;
        callee = function.entry + bias;
    }
    return callee;
}

uint64_t go_unwrap(const struct go_view *view, const struct go_start *start)
{
    uint64_t entry = start->pc, closure = start->closure;
    uint64_t slot = start->stack_high - GO_STACK_TOP_BYTES;
    size_t frame_count = start->frame_count;

    for (int level = 0; level < GO_WRAPPERS_NESTED; level++) {
        const struct go_wrapper *wrapper = go_wrappers_find(view->config, entry);
        uint64_t callee = 0;

        if (!wrapper)
            break;

        uint64_t return_address = entry + wrapper->return_offset;

        slot -= wrapper->frame_bytes;
        for (size_t i = 0; i < wrapper->path_length; i++)
            closure = go_view_word(view, closure, wrapper->path[i] * sizeof closure);
        if (start->closure)
            callee = go_view_word(view, closure, 0);
        else
            callee = callee_in_frames(view, start->frames, &frame_count, return_address);
        /* The frames lack any wrapper that the compiler made for the go statement. */
        if (!callee && !start->closure && go_view_word(view, slot, 0) == return_address)
            callee = frame_count ? go_files_entry_of(view->files, start->frames[frame_count - 1])
                                 : callee_by_scan(view, slot, start->stack_low);
        if (!callee)
            break;
        entry = callee;
    }
    return entry;
}
