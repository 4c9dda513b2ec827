/* The stack of a goroutine that is not running, unwound as the runtime does: by frame sizes. */
#pragma once

#include "runtimes/go/view.h"
#include "runtimes/listing.h"

#define GO_STACK_WINDOW_BYTES 4096

/* Where a goroutine stands. `window` comes with the bytes from `sp`, and is then overwritten. */
struct go_stack {
    uint64_t pc, sp, top;
    uint8_t *window;
    size_t window_size;
};

struct go_traceback {
    enum stack_status status;
    size_t count;
    uint64_t frames[LISTED_FRAMES_MAX]; /* each within the instruction that the frame is at */
};

/* Release it with free(). */
struct go_tracer *go_tracer_new(const struct go_view *view);

void go_traceback(struct go_tracer *tracer, struct go_stack stack, struct go_traceback *traceback);
