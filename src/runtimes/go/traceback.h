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

/* Zeroed but for `view`, it is ready for use. */
struct go_tracer {
    const struct go_view *view;
    struct go_place {
        uint64_t pc;
        uint32_t frame_bytes; /* from the pcsp table */
        bool is_known;
        bool is_entry;
        bool is_wrapper; /* made for a `go` or `defer` statement; Go's tracebacks hide it too */
        bool is_outermost;
        bool is_injected; /* by a signal handler, so its caller stands at no return address */
    } places[16381];      /* a cache, whose size is prime */
};

void go_traceback(struct go_tracer *tracer, struct go_stack stack, struct go_traceback *traceback);
