/*
 * Looking through wrappers, such as sync.WaitGroup.Go's, to the function that they call.
 *
 * Until a goroutine first runs, its g holds the wrapper's closure, which leads to that function.
 * After that only the stack tells: the wrapper's frame is at a known place near its top, so frame
 * pointers lead to the one below it, and the pclntab to the function that is running there.
 *
 * It is a state machine in one bpf_loop, since nested calls would not fit the stack of Linux 6.1.
 */
#pragma once

#include "bpf/runtimes/go/arch.h"
#include "bpf/runtimes/go/memory.h"

#define GO_UNWRAP_STEPS_MAX 4096
#define GO_UNWRAP_FRAMES_MAX 1024
/* In a function that has no frame, or not yet, its caller is in one of the top two words. */
#define GO_UNWRAP_CANDIDATES 3

#define GO_G_WORD(search, reader, field) PEEK(reader, __u64, (search)->g + (search)->config->field)

enum go_unwrap_step {
    GO_UNWRAP_START,
    GO_UNWRAP_ENTER,   /* key->address may be a wrapper */
    GO_UNWRAP_WALK,    /* outwards, up to the frame of the wrapper's callee */
    GO_UNWRAP_BEGIN,   /* `ip` may be in that callee */
    GO_UNWRAP_SEARCH,  /* for the function at `ip` */
    GO_UNWRAP_RESTART, /* from the thread's registers, as those in g.sched led nowhere */
};

/* Kept in the text of the key, which a start function has no use for. */
struct go_unwrap {
    __u64 closure;
    __u64 slot; /* the address of the callee's return address */
    struct stack_registers at;
    __u64 text, functions;
    __u32 low, high; /* rows of `functions` */
    __u32 step, level, tries;
    __u32 has_tried_thread;
};

_Static_assert(sizeof(struct go_unwrap) <= GROUP_TEXT_MAX, "it must fit in a key");

static __always_inline struct go_unwrap *go_unwrap_state(struct go_key_search *search)
{
    return (struct go_unwrap *)search->key->text;
}

static __always_inline struct go_wrapper *go_wrapper_at(struct go_config *config, __u64 entry)
{
    UNROLLED
    for (int probe = 0; probe < GO_WRAPPER_PROBES; probe++) {
        struct go_wrapper *wrapper = &config->wrappers[GO_WRAPPER_SLOT(entry, probe)];

        if (!wrapper->entry)
            break;
        if (wrapper->entry == entry)
            return wrapper;
    }
    return NULL;
}

static __always_inline void go_unwrap_go_to(struct go_unwrap *state, enum go_unwrap_step step)
{
    state->step = ONCE(go_zero) + step;
    state->tries = ONCE(go_zero);
}

/* True if there is nothing more to look through. */
static __always_inline bool go_unwrap_enter(struct go_key_search *search, reader_t reader,
                                            struct go_unwrap *state)
{
    struct group_key *key = search->key;
    struct go_wrapper *wrapper = go_wrapper_at(search->config, key->address);

    if (!wrapper || state->level++ >= GO_WRAPPERS_NESTED)
        return true;
    if (state->closure) {
        UNROLLED
        for (int i = 0; i < GO_WRAPPER_PATH_MAX; i++)
            if (i < wrapper->path_length)
                state->closure = PEEK(reader, __u64, state->closure + 8ULL * wrapper->path[i]);

        __u64 callee = PEEK(reader, __u64, state->closure);
        if (callee)
            key->address = callee;
        return !callee;
    }
    state->slot -= wrapper->frame_bytes;
    if (PEEK(reader, __u64, state->slot) != key->address + wrapper->return_offset)
        return true;
    state->at.ip = GO_G_WORD(search, reader, g_sched_pc);
    state->at.sp = GO_G_WORD(search, reader, g_sched_sp);
    state->at.fp = GO_G_WORD(search, reader, g_sched_fp);
    state->has_tried_thread = ONCE(go_zero);
    go_unwrap_go_to(state, GO_UNWRAP_WALK);
    return false;
}

/* Whether the stack ends at the callee's return address, or at the fp that it has saved. */
static __always_inline bool go_unwrap_is_at_slot(struct go_unwrap *state)
{
    return state->slot - state->at.sp <= 8;
}

static __always_inline void go_unwrap_walk(reader_t reader, struct go_unwrap *state)
{
    __u64 frame[2]; /* the caller's fp and ip */

    if (go_unwrap_is_at_slot(state) || state->at.fp == state->slot - 8) {
        go_unwrap_go_to(state, GO_UNWRAP_BEGIN);
    } else if (state->at.fp && state->tries++ < GO_UNWRAP_FRAMES_MAX &&
               peek(reader, frame, sizeof frame, state->at.fp)) {
        state->at.sp = state->at.fp + sizeof frame;
        state->at.fp = frame[0];
        state->at.ip = frame[1];
    } else {
        go_unwrap_go_to(state, GO_UNWRAP_RESTART);
    }
}

static __always_inline void go_unwrap_try_caller(reader_t reader, struct go_unwrap *state)
{
    go_guess_caller(reader, &state->at);
    state->step = ONCE(go_zero) +
                  (++state->tries < GO_UNWRAP_CANDIDATES ? GO_UNWRAP_BEGIN : GO_UNWRAP_RESTART);
}

static __always_inline void go_unwrap_begin(struct go_config *config, reader_t reader,
                                            struct go_unwrap *state)
{
    for (int i = 0; i < GO_TEXTS_MAX; i++) {
        struct go_text *text = &config->texts[i];

        if (state->at.ip - text->start >= text->size)
            continue;
        state->text = text->start;
        state->functions = text->functions;
        state->low = ONCE(go_zero);
        state->high = text->function_count;
        state->step = ONCE(go_zero) + GO_UNWRAP_SEARCH;
        return;
    }
    go_unwrap_try_caller(reader, state);
}

/* One step of a binary search. The function that it finds must have a frame of the right size. */
static __always_inline void go_unwrap_search(reader_t reader, struct group_key *key,
                                             struct go_unwrap *state)
{
    __u32 middle = (state->low + state->high) / 2, offset;

    if (!peek(reader, &offset, sizeof offset, state->functions + 8ULL * middle)) {
        go_unwrap_go_to(state, GO_UNWRAP_RESTART);
    } else if (middle != state->low) {
        if (state->text + offset <= state->at.ip)
            state->low = middle;
        else
            state->high = middle;
    } else {
        state->text += offset;
        state->functions = state->text;
        if (go_unwrap_is_at_slot(state) ||
            go_locals_bytes(reader, &state->functions, state->at.ip) ==
                state->slot - 8 - state->at.sp) {
            key->address = state->text;
            go_unwrap_go_to(state, GO_UNWRAP_ENTER);
        } else {
            go_unwrap_try_caller(reader, state);
        }
    }
}

static __always_inline long go_unwrap_step(__u32 i, struct go_key_search *search, reader_t reader)
{
    struct go_unwrap *state = go_unwrap_state(search);

    switch (state->step) {
    case GO_UNWRAP_START:
        state->slot = GO_G_WORD(search, reader, g_stack + 8) - GO_STACK_TOP_BYTES;
        if (GO_G_WORD(search, reader, g_sched_pc) == search->key->address)
            state->closure = GO_G_WORD(search, reader, g_sched_ctxt);
        go_unwrap_go_to(state, GO_UNWRAP_ENTER);
        return 0;
    case GO_UNWRAP_ENTER:
        return go_unwrap_enter(search, reader, state);
    case GO_UNWRAP_WALK:
        go_unwrap_walk(reader, state);
        return 0;
    case GO_UNWRAP_BEGIN:
        go_unwrap_begin(search->config, reader, state);
        return 0;
    case GO_UNWRAP_SEARCH:
        go_unwrap_search(reader, search->key, state);
        return 0;
    default:
        if (state->has_tried_thread++)
            return 1;
        user_registers(reader ?: bpf_get_current_task_btf(), &state->at);
        go_unwrap_go_to(state, GO_UNWRAP_WALK);
        return 0;
    }
}

READER_CALLBACKS(go_unwrap_step, struct go_key_search)

/* Sets the key's address. False if a wrapper is in its call, but the callee's frame was not found.
 */
static __always_inline bool go_read_start(struct go_key_search *search, reader_t reader)
{
    __u64 start;

    if (!peek(reader, &start, sizeof start, search->g + search->config->g_startpc))
        return true;
    /* If the verifier knew that this is not 0, it would go through the loop's body twice. */
    search->key->address = (start ?: GO_START_FOR_C) + ONCE(go_zero);
    if (!search->config->wrappers[GO_WRAPPER_SLOT(start, 0)].entry)
        return true;
    /* A read that fails leaves zeros, which the verifier does not know either. */
    bpf_probe_read_kernel(search->key->text, sizeof(struct go_unwrap), NULL);
    READER_LOOP(reader, GO_UNWRAP_STEPS_MAX, go_unwrap_step, search);

    bool is_found = go_unwrap_state(search)->step == GO_UNWRAP_ENTER;

    __builtin_memset(search->key->text, 0, GROUP_TEXT_MAX);
    return is_found;
}
