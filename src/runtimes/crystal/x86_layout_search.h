/* What the files that find the layout share. */
#pragma once

#include "runtimes/crystal/layout.h"
#include "runtimes/crystal/x86_flow.h"

#define OBJECT_BYTES_MAX 1024

struct search {
    struct crystal_code *program;
    struct crystal_landmarks *landmarks;
    struct crystal_config *config;
    unsigned depth;
    struct x86_flow flow; /* of Fiber#run */
    uint32_t context_stack_top, context_resumable, list_tail;
};

/* `subject` names what `find` looks for, for the error. {0} ends a list of steps. */
struct layout_step {
    bool (*find)(struct search *search);
    const char *subject;
};

/* For each kind of scheduler, once the fields of Fiber are known. */
extern const struct layout_step crystal_scheduler_steps[], crystal_context_steps[];

int crystal_libevent_find(struct crystal_code *const *libevent, struct crystal_config *config,
                          struct error *error);

/* Sets `field` if the offset is plausible. An object starts with its type's id, so 0 is not. */
static inline bool crystal_take(uint32_t *field, int64_t offset)
{
    if (offset <= 0 || offset >= OBJECT_BYTES_MAX)
        return false;
    *field = offset;
    return true;
}

/* Was `value` read from a field? Gives the field's place. */
static inline bool crystal_is_field(const struct search *search, struct x86_value value,
                                    struct x86_value *place)
{
    return value.offset == 0 && x86_flow_source(&search->flow, value.base, place);
}

/* Whether the word at `place` can be reached from Thread.current, and how. */
static inline bool crystal_find_path(const struct search *search, struct x86_value place,
                                     struct crystal_path *path)
{
    uint32_t backwards[CRYSTAL_PATH_MAX];
    size_t count = 0;

    while (place.base != X86_BASE_THREAD_LOCAL) {
        if (count == CRYSTAL_PATH_MAX || !crystal_take(&backwards[count++], place.offset) ||
            !x86_flow_source(&search->flow, place.base, &place))
            return false;
    }
    for (size_t i = 0; i < CRYSTAL_PATH_MAX; i++)
        path->fields[i] = i < count ? backwards[count - 1 - i] : 0;
    return count > 0;
}
