/*
 * Nothing is stopped, so a goroutine can wake, or the collector move its stack, at any moment. Each
 * is read in the order g, stack, stack, g, and accepted only if both pairs agree. The g alone would
 * not do: trackingSeq wraps, and neither coroswitch nor a system call from 1.26 moves it.
 */
#include "runtimes/go/goroutines.h"

#include <string.h>
#include <sys/param.h>

#include "runtimes/go/traceback.h"
#include "runtimes/go/unwrap.h"
#include "target/proc/gather.h"

#define BATCH 256
#define ATTEMPTS 5
#define ALLGS_MAX (UINT64_C(1) << 28)

/* Has no padding, so that two can be compared as bytes. */
struct g {
    uint64_t id, parent, start_pc, go_pc, m;
    uint64_t pc, sp, closure, stack_low, stack_high;
    uint32_t status;
    uint16_t is_scanned;
    uint8_t reason, sequence;
};

struct slot {
    uint64_t address;
    bool is_read;
    struct g before, after;
    struct go_traceback first, second;
    uint8_t bytes[MAX(GO_STACK_WINDOW_BYTES, GO_G_BYTES_MAX)];
};

struct walk {
    const struct go_view *view;
    struct listing *listing;
    struct go_tracer tracer;
    size_t count;
    struct slot slots[BATCH];
    struct piece pieces[BATCH];
};

static uint64_t field(const uint8_t *bytes, uint32_t offset, size_t size)
{
    uint64_t value = 0;

    memcpy(&value, bytes + offset, size);
    return value;
}

static struct g parse_g(const struct go_view *view, const uint8_t *bytes)
{
    const struct go_config *config = view->config;
    const struct go_layout *layout = &view->layout;
    /* As in runtime.traceback: during a system call, g.sched may be used for other things. */
    uint64_t syscall_sp = field(bytes, layout->g_syscallsp, 8);

    return (struct g){
        .id = field(bytes, config->g_goid, 8),
        .parent = layout->g_parent_goid ? field(bytes, layout->g_parent_goid, 8) : 0,
        .start_pc = field(bytes, config->g_startpc, 8),
        .go_pc = field(bytes, layout->g_gopc, 8),
        .m = field(bytes, config->g_m, 8),
        .pc = field(bytes, syscall_sp ? layout->g_syscallpc : config->g_sched_pc, 8),
        .sp = syscall_sp ? syscall_sp : field(bytes, config->g_sched_sp, 8),
        .closure = field(bytes, config->g_sched_ctxt, 8),
        .stack_low = field(bytes, config->g_stack, 8),
        .stack_high = field(bytes, config->g_stack + 8, 8),
        .status = field(bytes, config->g_atomicstatus, 4) & ~GO_SCAN_BIT,
        .is_scanned = field(bytes, config->g_atomicstatus, 4) & GO_SCAN_BIT,
        .reason = bytes[config->g_waitreason],
        .sequence = bytes[config->g_tracking_seq],
    };
}

/* PHASE_NONE unless it is a live goroutine. */
static enum phase phase_of(const struct go_view *view, const struct g *g)
{
    enum phase wait =
        g->reason < GO_WAIT_REASONS ? view->config->wait_phase[g->reason] : PHASE_OTHER;

    switch (g->status) {
    case GO_RUNNABLE:
        return PHASE_QUEUED;
    case GO_RUNNING:
    case GO_COPYSTACK:
        return PHASE_CPU;
    case GO_SYSCALL:
        return PHASE_SYSCALL;
    case GO_PREEMPTED:
        return PHASE_GC;
    case GO_WAITING:
    case GO_LEAKED:
        /* The collector's workers and assists call themselves waiting while they run. */
        return wait == PHASE_GC && g->m ? PHASE_CPU : wait;
    default:
        return PHASE_NONE;
    }
}

static const char *reason_of(const struct go_view *view, const struct g *g, enum phase phase)
{
    if (phase == PHASE_CPU || phase == PHASE_QUEUED)
        return NULL;
    if (phase == PHASE_SYSCALL)
        return "syscall";
    if (g->status == GO_PREEMPTED)
        return "preempted";
    return g->reason < GO_WAIT_REASONS && view->reasons[g->reason][0] ? view->reasons[g->reason]
                                                                      : "waiting";
}

static void read_gs(struct walk *walk, bool is_first)
{
    for (size_t i = 0; i < walk->count; i++) {
        struct slot *slot = &walk->slots[i];

        walk->pieces[i] = (struct piece){slot->address, walk->view->layout.g_bytes, slot->bytes, 0};
    }
    gather(walk->view->process, walk->pieces, walk->count);
    for (size_t i = 0; i < walk->count; i++) {
        struct slot *slot = &walk->slots[i];

        slot->is_read = walk->pieces[i].is_read && (is_first || slot->is_read);
        *(is_first ? &slot->before : &slot->after) = parse_g(walk->view, slot->bytes);
    }
}

static void read_stacks(struct walk *walk, bool is_first)
{
    for (size_t i = 0; i < walk->count; i++) {
        struct slot *slot = &walk->slots[i];
        const struct g *g = &slot->before;
        enum phase phase = phase_of(walk->view, g);
        bool has_stack = slot->is_read && phase != PHASE_CPU && phase != PHASE_NONE &&
                         g->sp >= g->stack_low && g->sp < g->stack_high;
        size_t size = has_stack ? MIN(g->stack_high - g->sp, GO_STACK_WINDOW_BYTES) : 0;

        walk->pieces[i] = (struct piece){g->sp, size, slot->bytes, false};
    }
    gather(walk->view->process, walk->pieces, walk->count);
    for (size_t i = 0; i < walk->count; i++) {
        struct slot *slot = &walk->slots[i];
        const struct g *g = &slot->before;
        struct go_stack stack = {g->pc, g->sp, g->stack_high, slot->bytes, walk->pieces[i].size};
        struct go_traceback *traceback = is_first ? &slot->first : &slot->second;

        traceback->status = STACK_UNAVAILABLE;
        traceback->count = 0;
        if (walk->pieces[i].is_read)
            go_traceback(&walk->tracer, stack, traceback);
    }
}

static bool is_unchanged(const struct slot *slot)
{
    const struct go_traceback *first = &slot->first, *second = &slot->second;

    /* The collector may have lost its CPU half-way through runtime.copystack. */
    if (slot->before.is_scanned && first->status != STACK_COMPLETE)
        return false;
    return memcmp(&slot->before, &slot->after, sizeof slot->before) == 0 &&
           first->status == second->status && first->count == second->count &&
           memcmp(first->frames, second->frames, first->count * sizeof *first->frames) == 0;
}

static void list_goroutine(const struct walk *walk, const struct slot *slot, enum phase phase,
                           enum stack_status status)
{
    const struct go_view *view = walk->view;
    const struct g *g = &slot->before;
    bool has_worker = phase == PHASE_CPU || phase == PHASE_SYSCALL;
    struct go_start start = {
        .pc = g->start_pc ?: GO_START_FOR_C,
        .closure = g->pc == g->start_pc ? g->closure : 0,
        .stack_low = g->stack_low,
        .stack_high = g->stack_high,
        .frames = slot->first.frames,
        .frame_count = status == STACK_COMPLETE ? slot->first.count : 0,
    };
    struct listed_fiber fiber = {
        .id = g->id,
        .parent = g->parent,
        .worker_tid = has_worker ? go_view_word(view, g->m, view->config->m_procid) : 0,
        .phase = phase,
        .reason = reason_of(view, g, phase),
        .name_address = go_unwrap(view, &start),
        /* No go statement made the first goroutine. */
        .creator = g->go_pc && g->id != 1 ? g->go_pc - 1 : 0,
        .stack_status = status,
        .frames = slot->first.frames,
        .frame_count = status <= STACK_TRUNCATED ? slot->first.count : 0,
    };

    walk->listing->add_fiber(walk->listing, &fiber);
}

/* Lists the goroutine if its two readings agree. False if it has to be read again. */
static bool settle(const struct walk *walk, const struct slot *slot, bool is_last_attempt)
{
    const struct g *g = &slot->before, *later = &slot->after;
    enum phase phase = phase_of(walk->view, g);

    if (!slot->is_read || phase == PHASE_NONE) {
        bool is_unused = g->status == GO_DEAD || g->status == GO_IDLE || g->status == GO_DEAD_EXTRA;

        walk->listing->unread_fibers += !slot->is_read || !is_unused;
        return true;
    }
    /* The g now belongs to another goroutine. Up to 1.23, newproc1 also sets goid late. */
    if (!g->id || g->id != later->id || g->start_pc != later->start_pc)
        return is_last_attempt;
    if (phase == PHASE_CPU)
        list_goroutine(walk, slot, phase, STACK_RUNNING);
    else if (is_unchanged(slot))
        list_goroutine(walk, slot, phase, slot->first.status);
    else if (is_last_attempt)
        list_goroutine(walk, slot, phase, STACK_CHANGING);
    else
        return false;
    return true;
}

/* Each attempt has fewer goroutines than the last, and so leaves them less time to move. */
static void read_batch(struct walk *walk)
{
    for (int attempt = 1; walk->count > 0; attempt++) {
        size_t left = 0;

        read_gs(walk, true);
        read_stacks(walk, true);
        read_stacks(walk, false);
        read_gs(walk, false);
        for (size_t i = 0; i < walk->count; i++)
            if (!settle(walk, &walk->slots[i], attempt == ATTEMPTS))
                walk->slots[left++].address = walk->slots[i].address;
        walk->count = left;
    }
}

/* append moves the array when it grows, and the collector may then hand the old one out again. */
static bool read_addresses(const struct go_view *view, uint64_t first, uint64_t *addresses,
                           size_t count)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t array = go_view_word(view, view->config->allgs, 0);

        if (array &&
            process_read(view->process, array + first * sizeof *addresses, addresses,
                         count * sizeof *addresses) &&
            array == go_view_word(view, view->config->allgs, 0))
            return true;
    }
    return false;
}

bool go_goroutines_list(const struct go_view *view, struct listing *listing)
{
    uint64_t slice[3]; /* array, length, capacity */
    uint64_t done = 0;

    if (!process_read(view->process, view->config->allgs, slice, sizeof slice) ||
        slice[1] > ALLGS_MAX || slice[1] > slice[2])
        return false;

    AUTO_FREE struct walk *walk = xcalloc(1, sizeof *walk);

    walk->view = walk->tracer.view = view;
    walk->listing = listing;
    while (done < slice[1] && !listing->must_stop(listing)) {
        uint64_t addresses[BATCH];

        walk->count = MIN(slice[1] - done, BATCH);
        if (!read_addresses(view, done, addresses, walk->count))
            break;
        for (size_t i = 0; i < walk->count; i++)
            walk->slots[i].address = addresses[i];
        done += walk->count;
        read_batch(walk);
    }
    listing->unread_fibers += slice[1] - done;
    return true;
}
