/* What a stack's record needs from the Go runtime. */
#pragma once

#include "bpf/runtimes/go/labels.h"
#include "bpf/runtimes/go/memory.h"

/* systemstack, morestack, asmcgocall and mcall all leave the goroutine's place in g.sched. */
static __always_inline void go_resting(struct go_config *config, reader_t reader, __u64 tls,
                                       __u64 g, struct stack_registers *registers)
{
    if (tls && go_thread_g(config, reader, tls) == g)
        return;
    registers->sp = PEEK(reader, __u64, g + config->g_sched_sp);
    registers->fp = PEEK(reader, __u64, g + config->g_sched_fp);
    registers->ip = PEEK(reader, __u64, g + config->g_sched_pc);
}

struct go_label_copy {
    struct go_config *config;
    reader_t reader;
    struct stack_label *labels;
    __u64 entries, count;
};

static __always_inline bool go_copy_string(reader_t reader, char *out, __u64 size, __u64 address)
{
    struct go_string string;

    if (!peek(reader, &string, sizeof string, address))
        return false;

    __u64 length = string.length < size ? string.length : size - 1;
    barrier_var(length);
    if (length >= size)
        return false;
    out[length] = 0;
    return length && peek(reader, out, length, string.data);
}

static __always_inline long go_copy_label(__u32 i, struct go_label_copy *copy, reader_t reader)
{
    __u64 value_offset, at = go_label_at(copy->config, copy->entries, i, &value_offset);
    __u64 count = copy->count;

    barrier_var(count);
    if (count >= STACK_LABELS_MAX)
        return 1;

    struct stack_label *label = &copy->labels[count];
    if (go_copy_string(reader, label->key, sizeof label->key, at) &&
        go_copy_string(reader, label->value, sizeof label->value, at + value_offset))
        copy->count++;
    return 0;
}

READER_CALLBACKS(go_copy_label, struct go_label_copy)

static __always_inline __u32 go_labels(struct go_config *config, reader_t reader, __u64 g,
                                       struct stack_label *labels)
{
    struct go_label_copy copy = {config, reader, labels, .count = ONCE(go_zero)};
    __u64 slots =
        go_label_slots(config, reader, PEEK(reader, __u64, g + config->g_labels), &copy.entries);

    READER_LOOP(reader, slots, go_copy_label, &copy);
    return copy.count;
}
