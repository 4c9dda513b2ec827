/* Filling a stack_record. */
#pragma once

#include "bpf/abi/stack.h"
#include "bpf/core/adapter.h"
#include "bpf/core/ring.h"

/* The slack lets the verifier see that a page fits wherever the words end. */
struct stack_draft {
    __u64 is_taken;
    struct stack_record record;
    __u64 words[STACK_WORDS_MAX + PAGE_BYTES / 8];
};

/* Too large for a per-CPU array. User space sizes it, at STACK_DRAFTS for each CPU. */
ARRAY(stack_drafts, BPF_MAP_TYPE_ARRAY, struct stack_draft, 1);

static __always_inline bool stack_is_wanted(__u64 fiber)
{
    return globals.stack_settings.image &&
           (!globals.stack_settings.fiber || globals.stack_settings.fiber == fiber);
}

/* The bytes from sp to the end of the thread's stack, if they are all to be copied; otherwise 0.
 * glibc and musl put a thread's descriptor above its stack. */
static __always_inline __u64 stack_whole_bytes(struct task_struct *task)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    __u64 sp = 0;

    if (globals.stack_settings.copy_bytes <= STACK_COPY_PART)
        return 0;
    bpf_probe_read_kernel(&sp, sizeof sp, &STACK_POINTER(regs));

    __u64 bytes = task->mm->start_stack - sp;
    if (bytes > STACK_COPY_MAX)
        bytes = thread_pointer(task) - sp;
    return bytes <= STACK_COPY_MAX ? bytes : 0;
}

/* How many times STACK_COST_NS the stack of the thread that we are running on costs. */
__noinline __u32 stack_cost_units(void)
{
    return 1 + stack_whole_bytes(bpf_get_current_task_btf()) / STACK_COST_BYTES;
}

/* End with stack_send unless this is NULL. */
static __always_inline struct stack_draft *stack_begin(enum record_kind kind, __u64 weight,
                                                       __u32 tid, __u64 now_ns)
{
    UNROLLED
    for (__u32 i = 0; i < STACK_DRAFTS; i++) {
        __u32 slot = bpf_get_smp_processor_id() % STACK_DRAFT_CPUS * STACK_DRAFTS + i;
        struct stack_draft *draft = bpf_map_lookup_elem(&stack_drafts, &slot);

        if (!draft || !atomic_swap_if(draft->is_taken, 0, 1))
            continue;
        __builtin_memset(&draft->record, 0, sizeof draft->record);
        draft->record.header = (struct record_header){kind, globals.stack_settings.image, now_ns};
        draft->record.weight = weight;
        draft->record.tid = tid;
        draft->record.cpu = bpf_get_smp_processor_id();
        draft->record.phase = PHASE_NONE;
        return draft;
    }
    atomic_add(globals.ring_drops.records, 1);
    return NULL;
}

static __always_inline bool stack_send(struct stack_draft *draft)
{
    __u64 words = draft->record.used_words;

    barrier_var(words);
    bool is_sent =
        words <= STACK_WORDS_MAX && ring_put(&draft->record, sizeof draft->record + 8 * words);
    store_release(draft->is_taken, 0);
    return is_sent;
}

/* Where the next part goes, with room for a page. */
static __always_inline void *stack_room(struct stack_draft *draft)
{
    __u64 words = ONCE(draft->record.used_words);

    barrier_var(words);
    if (words > STACK_WORDS_MAX)
        return NULL;
    /* Or clang works out the address before the test, where the verifier sees no bound. */
    barrier_var(words);
    return &draft->words[words];
}

/* Comes first. `bytes` is what a helper that was given draft->words returned. */
static __always_inline void stack_took_kernel(struct stack_draft *draft, long bytes)
{
    draft->record.used_words = draft->record.kernel_words = bytes > 0 ? (__u64)bytes >> 3 : 0;
}

static __always_inline void stack_add_kernel(struct stack_draft *draft, void *ctx)
{
    if (load_options.stacks_have_kernel)
        stack_took_kernel(draft, bpf_get_stack(ctx, draft->words, 8 * STACK_KERNEL_MAX, 0));
}

struct chain_walk {
    struct stack_draft *draft;
    reader_t reader;
    __u64 fp;
};

static __always_inline long chain_step(struct chain_walk *walk, reader_t reader)
{
    __u64 link[2], *word = stack_room(walk->draft);

    if (!word || !walk->fp || !peek(reader, link, sizeof link, walk->fp))
        return 1;
    *word = link[1];
    walk->draft->record.used_words++;
    walk->fp = link[0] == walk->fp ? 0 : link[0];
    return 0;
}

static long chain_step_here(__u32 step, struct chain_walk *walk)
{
    return chain_step(walk, NULL);
}

static long chain_step_there(__u32 step, struct chain_walk *walk)
{
    return chain_step(walk, walk->reader);
}

/* Returns how many return addresses it added. */
static __always_inline __u32 stack_add_chain(struct stack_draft *draft, reader_t reader, __u64 fp)
{
    struct chain_walk walk = {draft, reader, fp};
    __u32 before = draft->record.used_words;

    if (reader)
        bpf_loop(STACK_CHAIN_MAX, chain_step_there, &walk, 0);
    else
        bpf_loop(STACK_CHAIN_MAX, chain_step_here, &walk, 0);
    return draft->record.used_words - before;
}

struct stack_copy {
    struct stack_draft *draft;
    reader_t reader;
    __u32 bytes;
    __u32 is_whole;
};

/* A page at a time, since a stack may end anywhere, and a large frame may have untouched pages. */
static __always_inline long copy_step(struct stack_copy *copy, reader_t reader)
{
    struct stack_record *record = &copy->draft->record;
    __u64 done = 8ULL * ONCE(record->copy_words), from = record->thread.sp + done;
    __u64 size = PAGE_BYTES - from % PAGE_BYTES, wanted = copy->bytes;
    void *room = stack_room(copy->draft);

    if (size > wanted - done)
        size = wanted - done;
    barrier_var(size);
    if (!room || done >= wanted || size > PAGE_BYTES)
        return 1;
    if (!peek(reader, room, size, from)) {
        if (!copy->is_whole)
            return 1;
        record->has_holes = true;
    }
    record->copy_words += size / 8;
    record->used_words += size / 8;
    return 0;
}

static long copy_step_here(__u32 step, struct stack_copy *copy)
{
    return copy_step(copy, NULL);
}

static long copy_step_there(__u32 step, struct stack_copy *copy)
{
    return copy_step(copy, copy->reader);
}

static __always_inline void stack_add_copy(struct stack_draft *draft, reader_t reader,
                                           struct task_struct *task)
{
    __u32 wanted = globals.stack_settings.copy_bytes, whole = stack_whole_bytes(task);
    __u32 part = wanted < STACK_COPY_PART ? wanted : STACK_COPY_PART;
    struct stack_copy copy = {draft, reader, whole ?: part, .is_whole = whole != 0};

    bpf_loop(STACK_COPY_MAX / PAGE_BYTES + 1, reader ? copy_step_there : copy_step_here, &copy, 0);
}

static __always_inline void stack_add_resting(struct stack_draft *draft, struct target *target,
                                              reader_t reader, __u64 tls, __u64 ref)
{
    struct stack_record *record = &draft->record;

    runtime_resting(target, reader, tls, ref, &record->resting);
    if (!record->resting.ip)
        return;
    peek(reader, record->resting_top, sizeof record->resting_top, record->resting.sp);
    record->resting_chain_words = stack_add_chain(draft, reader, record->resting.fp);
}

static __always_inline void stack_add_tags(struct stack_draft *draft, struct target *target,
                                           reader_t reader, struct fiber_snapshot *snapshot)
{
    struct stack_record *record = &draft->record;
    struct stack_label *labels = stack_room(draft);

    record->fiber = snapshot->id;
    runtime_group_key(target, reader, snapshot->ref, &record->group);
    if (labels)
        record->label_words =
            STACK_LABEL_WORDS * runtime_labels(target, reader, snapshot->ref, labels);
    record->used_words += record->label_words;
}

/* These two are not inlined, so that the verifier can merge its paths as each returns. */
static __noinline void stack_add_resting_there(struct stack_draft *draft, struct target *target,
                                               reader_t reader, __u64 tls, __u64 ref)
{
    if (reader)
        stack_add_resting(draft, target, reader, tls, ref);
}

static __noinline void stack_add_tags_there(struct stack_draft *draft, struct target *target,
                                            reader_t reader, struct fiber_snapshot *snapshot)
{
    if (reader)
        stack_add_tags(draft, target, reader, snapshot);
    clear_r0();
}

static __always_inline void stack_add_thread(struct stack_draft *draft, struct target *target,
                                             reader_t reader, struct task_struct *task,
                                             struct fiber_snapshot *snapshot)
{
    struct stack_record *record = &draft->record;

    user_registers(task, &record->thread);
    record->chain_words = stack_add_chain(draft, reader, record->thread.fp);
    if (snapshot->id && reader) {
        stack_add_resting_there(draft, target, reader, thread_pointer(task), snapshot->ref);
        stack_add_tags_there(draft, target, reader, snapshot);
    } else if (snapshot->id) {
        stack_add_resting(draft, target, reader, thread_pointer(task), snapshot->ref);
        stack_add_tags(draft, target, reader, snapshot);
    }
    if (record->resting.ip == record->thread.ip && record->resting.fp == record->thread.fp)
        record->thread.sp = record->resting.sp;
    stack_add_copy(draft, reader, task);
}

/* Adds the thread that we are running on, and sends the record. */
__noinline int stack_send_here(struct stack_draft *draft, struct target *target,
                               struct fiber_snapshot *snapshot)
{
    if (!RECORDING || !draft || !target || !snapshot)
        return false;
    stack_add_thread(draft, target, NULL, bpf_get_current_task_btf(), snapshot);
    return stack_send(draft);
}

static __always_inline void stay_end(__u64 stay, __u64 now_ns)
{
    struct stay_end_record record = {{RECORD_STAY_END, globals.stack_settings.image, now_ns}, stay};

    ring_put_closing(&record, sizeof record);
}
