/* How much of a fiber's stack could be read from a process that was never stopped. */
#pragma once

enum stack_status {
    STACK_COMPLETE,
    STACK_TRUNCATED, /* the outer frames are missing */
    /* With these there are no frames. */
    STACK_RUNNING,
    STACK_CHANGING, /* the fiber moved on during each attempt to read it */
    STACK_UNAVAILABLE,
};
