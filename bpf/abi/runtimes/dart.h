/* What the Dart adapter's user-space half tells its BPF half. */
#pragma once

#include <linux/types.h>

/* A probe's cookie. */
enum dart_site {
    DART_SITE_ENTER, /* Thread::EnterIsolate, with leave to run; the Thread is the first argument */
    DART_SITE_EXIT,  /* Thread::ExitIsolate; the first argument tells whether it is for good */
    DART_SITE_READY, /* a MessageHandler hands the pool a task, which is the second argument */
    DART_SITE_TAG,   /* UserTag::MakeActive; a handle of the tag is the first argument */
};

/* The only wait that the VM knows: timers and I/O arrive as messages too. */
#define DART_WAIT_MESSAGE 1

#define DART_TAG_KEY "UserTag"

/* A pointer to a Dart object is odd, and its header is just below. */
#define DART_HEAP_TAG 1

/* Each member named for a class and a field is that field's offset. */
struct dart_config {
    __s32 tls_offset;     /* of the current Thread, from the thread pointer */
    __u32 thread_isolate; /* null while it compiles or collects garbage, unlike: */
    __u32 thread_owner;   /* scheduled_dart_mutator_isolate_ */
    __u32 isolate_thread; /* scheduled_mutator_thread_: set only while it is on a worker */
    __u32 isolate_port, isolate_name, isolate_handler;
    __u32
        handler_has_task; /* task_running_: set while a task is in the pool or runs; 0 if unknown */
    __u32 task_handler;
    __u32 is_task_indirect; /* its unique_ptr is passed by address, as outside Google's builds */
    __u32 handler_isolate;  /* found by the BPF half, in the handlers that it meets */

    /* thread_tag is 0 if tags cannot be read. Offsets in objects are from their odd pointers. */
    __u32 thread_tag, handle_object, tag_label, string_length, string_data;
    __u32 class_mask, tag_class, latin1_class, utf16_class; /* as they lie in a header */
    __u32 groups_by_tag;
};
