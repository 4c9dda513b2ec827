/*
 * The compiler chooses the order of fields, so this emulates `schedule` on a made-up scheduler, and
 * sees where the task goes: on one of the scheduler's own threads, and on another.
 */
#include "runtimes/tokio/queues.h"

#include "runtimes/tokio/ticks.h"

#define STEPS_MAX 6000
#define FIELDS_MAX 4096
#define DEQUES_TRIED_MAX 4
#define SCHEDULE_FUNCTIONS_MAX 256
#define ONE_MORE_SEARCHER (1 << TOKIO_UNPARKED_SHIFT | 1)

#define TASK EMULATOR_OBJECT
#define CONTEXT (TASK + EMULATOR_NEAR)
#define WORKER (TASK + 2 * EMULATOR_NEAR)
#define HANDLE (TASK + 3 * EMULATOR_NEAR)
#define CORE (TASK + 4 * EMULATOR_NEAR)
#define BUFFER (TASK + 5 * EMULATOR_NEAR)

struct search {
    const struct tokio_program *program;
    const struct tokio_type *type;
    enum tokio_flavour flavour;
    struct tokio_queues found;
    struct tokio_config *config;
};

static bool is_in(uint64_t address, uint64_t base)
{
    return address - base < FIELDS_MAX;
}

static void put(struct emulator *emulator, uint64_t address, uint64_t word)
{
    emulator_write(emulator, address, X86_WORD, emulator_known(word));
}

/* Takes the emulation on to its next write to the heap. */
static bool next_write(struct emulator *emulator)
{
    while (emulator_step(emulator, STEPS_MAX)) {
        if (emulator->step.action == EMULATOR_WRITE && emulator->step.place >= TASK)
            return true;
    }
    return false;
}

/* Likewise, to the next that stores the task's address. */
static bool next_push(struct emulator *emulator)
{
    while (next_write(emulator)) {
        if (emulator->step.value.bits == TASK)
            return true;
    }
    return false;
}

/* Did the last write add that much to a field of the structure at `base`? */
static bool has_added(const struct emulator *emulator, uint64_t base, uint64_t amount)
{
    uint64_t origin, added;

    return is_in(emulator->step.place, base) &&
           emulator_origin(emulator, emulator->step.value.bits, &origin, &added) &&
           origin == emulator->step.place && added == amount;
}

/* Follows a value back to a thread-local pointer, through a Context and maybe a Worker. */
static bool trace_handle(const struct emulator *emulator, uint64_t handle, struct search *search)
{
    uint64_t place = handle, offsets[3];

    for (size_t loads = 0; loads < ARRAY_SIZE(offsets); loads++) {
        if (!emulator_origin(emulator, place, &place, &offsets[loads]) ||
            offsets[loads] >= TOKIO_CONTEXT_WORDS * X86_WORD)
            return false;
        if (!loads || !emulator_is_near(place, EMULATOR_THREAD))
            continue;
        search->found.context_tls = (int32_t)(place - EMULATOR_THREAD);
        search->found.context_owner = offsets[loads];
        search->found.worker_handle = loads == 2 ? offsets[1] : 0;
        search->flavour = loads == 2 ? TOKIO_MULTI_THREAD : TOKIO_CURRENT_THREAD;
        return true;
    }
    return false;
}

/* Every scheduler first compares its handle with that of the thread. */
static bool find_handle(struct search *search)
{
    EMULATOR emulator = {0};
    const struct emulator_step *step = &emulator.step;

    tokio_try_task(&emulator, search->program, search->type, search->type->vtable.schedule);
    put(&emulator, TASK + search->type->vtable.offsets.scheduler, HANDLE);
    while (emulator_step(&emulator, STEPS_MAX)) {
        uint64_t ours = is_in(step->place, HANDLE) ? step->place : step->value.bits;
        uint64_t theirs = step->place ^ step->value.bits ^ ours;

        if (step->action == EMULATOR_COMPARE && is_in(ours, HANDLE) &&
            trace_handle(&emulator, theirs - (ours - HANDLE), search))
            return true;
    }
    return false;
}

static void begin(struct emulator *emulator, const struct search *search, bool is_own_thread)
{
    const struct tokio_queues *found = &search->found;

    tokio_try_task(emulator, search->program, search->type, search->type->vtable.schedule);
    put(emulator, TASK + search->type->vtable.offsets.scheduler, HANDLE);
    put(emulator, EMULATOR_THREAD + found->context_tls, is_own_thread ? CONTEXT : 0);
    put(emulator, CONTEXT + found->context_owner, found->worker_handle ? WORKER : HANDLE);
    put(emulator, WORKER + found->worker_handle, HANDLE);
    if (found->is_tagged)
        put(emulator, CONTEXT, search->flavour);
    if (found->context_core) {
        put(emulator, CONTEXT + found->context_core - X86_WORD, 0);
        put(emulator, CONTEXT + found->context_core, CORE);
    }
}

/* With 3 tasks from index 6 of 8, the next goes to index 1. */
static bool is_deque(const struct search *search, bool is_own_thread, uint64_t address)
{
    uint64_t words[] = {8, 8, 6, 3};
    EMULATOR emulator = {0};

    words[search->config->buffer_word] = BUFFER;
    begin(&emulator, search, is_own_thread);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        put(&emulator, address + i * X86_WORD, words[i]);
    while (next_push(&emulator)) {
        if (is_in(emulator.step.place, BUFFER))
            return emulator.step.place == BUFFER + X86_WORD;
    }
    return false;
}

/* Any field that goes up by 1 may be the length, which is the last of its four words. */
static bool find_deque(struct search *search, bool is_own_thread, uint64_t base)
{
    const uint64_t length = 3ULL * X86_WORD;
    struct tokio_queues *found = &search->found;
    uint16_t *offset = is_own_thread ? &found->own_deque : &found->remote_deque;
    EMULATOR emulator = {0};

    begin(&emulator, search, is_own_thread);
    for (unsigned tries = 0; tries < DEQUES_TRIED_MAX && next_write(&emulator);) {
        *offset = emulator.step.place - base - length;
        if (!has_added(&emulator, base + length, 1) ||
            (!found->context_core && found->own_deque == found->remote_deque))
            continue;
        for (search->config->buffer_word = 2; search->config->buffer_word--;) {
            if (is_deque(search, is_own_thread, base + *offset))
                return true;
        }
        tries++;
    }
    return false;
}

static bool find_lifo_slot(struct search *search)
{
    EMULATOR emulator = {0};

    begin(&emulator, search, true);
    while (next_push(&emulator)) {
        search->found.core_lifo = emulator.step.place - CORE;
        if (is_in(emulator.step.place, CORE))
            return true;
    }
    return false;
}

/* The task that was in the LIFO slot goes into the local queue's buffer, and its tail moves. */
static bool find_local_queue(struct search *search)
{
    EMULATOR emulator = {0};
    const struct emulator_step *step = &emulator.step;
    uint64_t queue = 0, field, origin, offset;

    begin(&emulator, search, true);
    put(&emulator, CORE + search->found.core_lifo, TASK);
    while (next_write(&emulator)) {
        if (queue && step->place == queue + TOKIO_QUEUE_TAIL && step->size == 4)
            return true;
        if (step->value.bits != TASK || !emulator_origin(&emulator, step->place, &field, &offset) ||
            offset || !emulator_origin(&emulator, field, &origin, &offset) ||
            !is_in(origin, CORE) || (offset | X86_WORD) != TOKIO_QUEUE_TAIL - X86_WORD)
            continue;
        queue = field - offset;
        search->found.core_queue = origin - CORE;
        search->config->queue_buffer = (int32_t)offset;
    }
    return false;
}

/* The offset of the inject queue's tail, whose task gets a link to the new one. 0 if it has none.
 */
static uint64_t find_inject_tail(const struct search *search)
{
    EMULATOR emulator = {0};
    uint64_t origin, offset;

    begin(&emulator, search, false);
    while (next_push(&emulator)) {
        if (emulator_origin(&emulator, emulator.step.place, &origin, &offset) &&
            is_in(origin, HANDLE) && offset == offsetof(struct tokio_header, queue_next))
            return origin - HANDLE;
    }
    return 0;
}

/* Without a tail, the task becomes the head. Then the length goes up, and a worker is unparked. */
static bool find_inject_queue(struct search *search)
{
    struct tokio_queues *found = &search->found;
    uint64_t tail = find_inject_tail(search);
    EMULATOR emulator = {0};

    begin(&emulator, search, false);
    put(&emulator, HANDLE + tail, 0);
    while (tail && !found->inject_head && next_push(&emulator)) {
        if (is_in(emulator.step.place, HANDLE) && emulator.step.place != HANDLE + tail)
            found->inject_head = emulator.step.place - HANDLE;
    }
    emulator_drop_other_paths(&emulator);
    while (found->inject_head && !found->inject_length && next_write(&emulator)) {
        if (has_added(&emulator, HANDLE, 1))
            found->inject_length = emulator.step.place - HANDLE;
    }
    while (found->inject_length && found->worker_handle && !found->idle && next_write(&emulator)) {
        if (has_added(&emulator, HANDLE, ONE_MORE_SEARCHER))
            found->idle = emulator.step.place - HANDLE;
    }
    return found->worker_handle ? found->idle : found->inject_length;
}

static bool find_queues(struct search *search)
{
    if (search->flavour == TOKIO_LOCAL_SET)
        return find_deque(search, true, HANDLE) && find_deque(search, false, HANDLE);
    if (search->flavour == TOKIO_CURRENT_THREAD)
        return find_deque(search, true, CORE) &&
               (find_inject_queue(search) || find_deque(search, false, HANDLE));
    return find_lifo_slot(search) && find_local_queue(search) && find_inject_queue(search);
}

static bool study(struct search *search)
{
    struct tokio_scheduler scheduler;
    struct tokio_config *config = search->config;
    struct tokio_queues *found = &search->found;

    if (!find_handle(search))
        return false;
    if (tokio_core_find(search->program, search->type, &scheduler) &&
        scheduler.context_tls == found->context_tls)
        found->context_core = scheduler.context_core;
    if (config->flavours[search->flavour].context_tls == found->context_tls ||
        config->flavours[TOKIO_LOCAL_SET].context_tls == found->context_tls)
        return true;
    if (!found->context_core)
        search->flavour = TOKIO_LOCAL_SET;
    /* Where one variable serves both flavours, the first word is neither of the known fields. */
    found->is_tagged = found->context_owner && found->context_core > X86_WORD;
    if (config->flavours[search->flavour].context_tls ||
        found->context_core >= TOKIO_CONTEXT_WORDS * X86_WORD || !find_queues(search))
        return false;
    config->flavours[search->flavour] = *found;
    return true;
}

bool tokio_queues_find(const struct tokio_program *program, struct tokio_config *config)
{
    struct intern tried = {0};
    bool is_found = true;

    vec_each (type, &program->types) {
        if (is_found && !TOKIO_IS_BLOCKING(type->vtable.offsets) &&
            intern_add_address(&tried, type->vtable.schedule))
            is_found = intern_count(&tried) <= SCHEDULE_FUNCTIONS_MAX &&
                       study(&(struct search){program, type, .config = config});
    }
    intern_clear(&tried);
    /* Each spawn has code for both flavours, and only a deque tells the layout of a Vec. */
    return is_found && config->flavours[TOKIO_CURRENT_THREAD].context_tls;
}
