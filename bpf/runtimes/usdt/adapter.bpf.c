/* The BPF half of the adapter for runtimes that fire our USDT probes. A ref is a name's address. */

#include "bpf/core/hit.h"

/* The arguments of the `stop` and `worker` probes, as include/fiberprof/probes.h numbers them. */
enum {
    USDT_STOP_YIELD,
    USDT_STOP_PREEMPTED,
    USDT_STOP_EXIT,
    USDT_STOP_IO = 4,
    USDT_STOP_CHANNEL = 7,
};

enum {
    USDT_WORKER_PARKING = 1,
    USDT_WORKER_HANDING_OFF = 4,
};

/* Each module has a record of its own unless the loader merged them; one has the fiber. */
static __always_inline void usdt_read_published(struct usdt_config *config, reader_t reader,
                                                __u64 tls, struct usdt_published *best)
{
    UNROLLED
    for (int i = 0; i < USDT_BEACONS_MAX && config->beacons[i] && !best->fiber; i++) {
        struct usdt_published record;

        if (!config->tls_offsets[i])
            config->tls_offsets[i] = PEEK(reader, __s64, config->beacons[i]);
        if (config->tls_offsets[i] &&
            peek(reader, &record, sizeof record, tls + config->tls_offsets[i]) &&
            (record.fiber || record.slices > best->slices))
            *best = record;
    }
}

static __always_inline void usdt_current(struct usdt_config *config, reader_t reader, __u64 tls,
                                         struct fiber_snapshot *snapshot)
{
    struct usdt_published record = {0};

    usdt_read_published(config, reader, tls, &record);
    *snapshot = (struct fiber_snapshot){record.fiber, record.name & ~USDT_NAME_MAY_BLOCK,
                                        .phase = record.name & USDT_NAME_MAY_BLOCK ? PHASE_SYSCALL
                                                                                   : PHASE_CPU};
}

static __always_inline void usdt_inspect(struct usdt_config *config, reader_t reader, __u64 tls,
                                         struct worker_snapshot *view)
{
    struct usdt_published record = {0};

    usdt_read_published(config, reader, tls, &record);
    view->mark = view->slices = record.slices;
    view->steals = record.steals;
}

/* No helper reads a string from another task. The next page may not be there. */
static __noinline bool usdt_copy_name(reader_t reader, __u64 name, struct group_key *key)
{
    const __u64 ones = 0x0101010101010101;
    __u64 in_page = PAGE_BYTES - name % PAGE_BYTES, *words = (__u64 *)key->text, mask = ~0ULL;

    if (!peek(reader, key->text, GROUP_TEXT_MAX - 1, name)) {
        barrier_var(in_page);
        if (in_page >= GROUP_TEXT_MAX || !peek(reader, key->text, in_page, name))
            return false;
    }
    /* Clears all from the first zero byte on, with no branch for the verifier to follow. */
    UNROLLED
    for (int i = 0; i < GROUP_TEXT_MAX / 8; i++) {
        __u64 zeros = (words[i] - ones) & ~words[i] & ones << 7;
        __u64 kept = ((zeros & -zeros) >> 7) - 1;

        barrier_var(kept);
        words[i] &= kept & mask;
        mask &= (__s64)kept >> 63;
        barrier_var(mask);
    }
    return true;
}

static __always_inline void usdt_group_key(struct usdt_config *config, reader_t reader, __u64 name,
                                           struct group_key *key)
{
    if (key->address == name)
        return;
    key->address = name;
    if (!name || (reader && config->has_lasting_names))
        return;

    /* A constant that the program never touched may not be in memory yet. User space can wait for
     * the page, and joins groups that turn out to have one name. */
    bool is_read = reader ? usdt_copy_name(reader, name, key)
                          : bpf_probe_read_user_str(key->text, sizeof key->text, (void *)name) >= 0;
    if (is_read && !config->has_lasting_names)
        key->address = 0;
}

/* False if it is in memory that cannot be read. */
static __noinline bool usdt_operand(struct pt_regs *regs, struct usdt_operand *operand, __u64 *out)
{
    __u64 value = operand->constant;
    if (operand->base != USDT_NO_REGISTER)
        value += register_word(regs, operand->base) >> operand->base_shift;
    if (operand->index != USDT_NO_REGISTER)
        value += register_word(regs, operand->index) << operand->scale_log2;

    __u64 size = operand->size;

    barrier_var(size);
    if (size == 0 || size > sizeof value)
        return true;
    if (operand->in_memory && !peek(NULL, &value, size, value))
        return false;

    __u32 unused_bits = 64 - 8 * size;
    value <<= unused_bits;
    *out = operand->is_signed ? (__u64)((__s64)value >> unused_bits) : value >> unused_bits;
    return true;
}

static __always_inline void usdt_stop_event(struct event *event, int reason)
{
    event->kind = reason == USDT_STOP_EXIT ? EVENT_EXIT : EVENT_STOP;
    event->is_preemption = reason == USDT_STOP_PREEMPTED;
    if (reason == USDT_STOP_YIELD || reason == USDT_STOP_PREEMPTED)
        event->phase = PHASE_QUEUED;
    else if (reason >= USDT_STOP_IO && reason <= USDT_STOP_CHANNEL)
        event->phase = PHASE_IO + (reason - USDT_STOP_IO);
    else
        event->phase = PHASE_OTHER;
}

static __always_inline void usdt_event(struct event *event, __u32 probe, const __u64 *args)
{
    int state = (int)args[0];

    event->id = args[0];
    switch (probe) {
    case USDT_RUN:
    case USDT_NEST:
        event->kind = probe == USDT_RUN ? EVENT_RUN : EVENT_NEST;
        event->ref = args[1];
        break;
    case USDT_STOP:
        usdt_stop_event(event, (int)args[1]);
        break;
    case USDT_SPAWN:
        event->kind = EVENT_SPAWN;
        event->phase = PHASE_OTHER;
        event->ref = args[2];
        event->other = args[1];
        break;
    case USDT_READY:
        event->kind = EVENT_READY;
        break;
    case USDT_STEAL:
        event->kind = EVENT_STEAL;
        event->ref = args[2];
        event->other = args[1];
        break;
    case USDT_ALLOC:
        event->kind = EVENT_ALLOC;
        event->other = args[0];
        break;
    case USDT_GC:
        event->kind = EVENT_GC;
        event->id = 0;
        if ((__u32)state < GC_PHASES && (int)args[1])
            event->gc_begins = 1 << state;
        else if ((__u32)state < GC_PHASES)
            event->gc_ends = 1 << state;
        break;
    default:
        event->kind = EVENT_WORKER;
        event->counter = state >= USDT_WORKER_PARKING && state <= USDT_WORKER_HANDING_OFF
                             ? WORKER_PARKS + (state - USDT_WORKER_PARKING)
                             : WORKER_COUNTERS;
        event->queue_len = (__s64)args[1];
        event->phase = state == USDT_WORKER_MAY_BLOCK ? PHASE_SYSCALL : PHASE_CPU;
    }
}

SEC("uprobe")
int usdt_probe(struct pt_regs *regs)
{
    struct hit hit;
    if (!hit_begin(regs, &hit))
        return 0;

    struct usdt_spec *spec = &hit.target->config.usdt.specs[hit.cookie % USDT_SPECS_MAX];
    __u64 args[USDT_OPERANDS_MAX] = {0};
    UNROLLED
    for (int i = 0; i < USDT_OPERANDS_MAX && spec->operands[i].size; i++) {
        if (!usdt_operand(regs, &spec->operands[i], &args[i])) {
            atomic_add(hit.target->news.lost, 1);
            return hit_end(&hit);
        }
    }

    struct event event = {0};
    usdt_event(&event, spec->probe, args);
    hit_record(&hit, &event);
    return hit_end(&hit);
}

static const struct runtime_ops runtime_ops = {
    .current = usdt_current, .inspect = usdt_inspect, .group_key = usdt_group_key};
