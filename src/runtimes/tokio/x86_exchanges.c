/*
 * Each change of a task's state is a loop around a compare-and-exchange, and so is a steal. They
 * may be inlined anywhere, so the emulator makes every such instruction fail with a chosen old
 * value. The new value with which the loop then tries again tells which transition it is.
 */
#include <string.h>

#include "arch/x86/sites.h"
#include "runtimes/tokio/x86_sites.h"
#include "runtimes/x86_site.h"

#define RETRY_STEPS_MAX 80
#define RETRY_CALLS_MAX 2
#define CANDIDATES_MAX 65536

#define REFERENCES(count) ((count) * (uint64_t)TOKIO_REFERENCE)
#define HEAD(stolen_from, next) ((uint64_t)(stolen_from) << 32 | (next))
#define MADE_UP_TAIL 30
/* In the allocation of an Arc, queue::Inner has its head and its buffer first, in either order. */
#define QUEUE_FIRST_WORD 16

struct transition {
    enum tokio_site site;
    struct {
        uint64_t old, new;
    } examples[2];
};

/* State::transition_to_running, _idle, _complete, _notified_by_val and _by_ref, and
 * _notified_and_cancel; then Steal::steal_into2, which claims half of a queue. */
static const struct transition transitions[] = {
    {TOKIO_SITE_RUN,
     {{REFERENCES(3) | TOKIO_NOTIFIED, REFERENCES(3) | TOKIO_RUNNING},
      {REFERENCES(3) | TOKIO_NOTIFIED | TOKIO_COMPLETE,
       REFERENCES(2) | TOKIO_NOTIFIED | TOKIO_COMPLETE}}},
    {TOKIO_SITE_STOP,
     {{REFERENCES(3) | TOKIO_RUNNING, REFERENCES(2)},
      {REFERENCES(9) | TOKIO_RUNNING | TOKIO_JOINED, REFERENCES(8) | TOKIO_JOINED}}},
    {TOKIO_SITE_EXIT,
     {{REFERENCES(3) | TOKIO_RUNNING, REFERENCES(3) | TOKIO_COMPLETE},
      {REFERENCES(3) | TOKIO_COMPLETE, REFERENCES(3) | TOKIO_RUNNING}}},
    {TOKIO_SITE_WAKE,
     {{REFERENCES(3), REFERENCES(4) | TOKIO_NOTIFIED},
      {REFERENCES(8) | TOKIO_JOINED, REFERENCES(9) | TOKIO_JOINED | TOKIO_NOTIFIED}}},
    {TOKIO_SITE_WAKE,
     {{REFERENCES(3), REFERENCES(4) | TOKIO_NOTIFIED | TOKIO_CANCELLED},
      {REFERENCES(3) | TOKIO_NOTIFIED, REFERENCES(3) | TOKIO_NOTIFIED | TOKIO_CANCELLED}}},
    {TOKIO_SITE_STEAL, {{HEAD(10, 10), HEAD(10, 20)}, {HEAD(27, 27), HEAD(27, 29)}}},
};

enum likeness {
    UNLIKE,
    UNCLEAR,
    ALIKE,
};

struct search {
    const struct tokio_program *program;
    struct runtime *runtime;
    struct intern runs; /* the addresses of the exchanges that are TOKIO_SITE_RUN */
    unsigned found;     /* a bit for each enum tokio_site */
    bool lacks_steals;
};

/* An exchange, and its function if that has been decoded. */
struct exchange {
    uint64_t address;
    x86_code code;
    const struct x86_instruction *at;
};

static enum likeness retry(const struct search *search, const struct exchange *exchange,
                           uint64_t old, uint64_t new)
{
    bool is_doubtful = false;
    EMULATOR emulator = {0};

    emulator_begin(&emulator, &search->program->image, exchange->address);
    if (exchange->at)
        emulator_presume(&emulator, &exchange->code, exchange->at);
    emulator.follows_calls = true;
    emulator_step(&emulator, 1);

    uint64_t place = emulator.step.place;

    emulator.path.flags.zero = false;
    emulator.path.registers[X86_AX] = emulator_known(old);
    emulator_write(&emulator, place + X86_WORD, 4, emulator_known(MADE_UP_TAIL));
    emulator_write(&emulator, place + 2ULL * X86_WORD, 4, emulator_known(MADE_UP_TAIL));
    for (unsigned calls = 0; emulator_step(&emulator, RETRY_STEPS_MAX);) {
        /* Code that is optimised for size calls even the smallest function. */
        if (emulator.step.action == EMULATOR_CALL && ++calls > RETRY_CALLS_MAX)
            emulator_drop_path(&emulator);
        /* Until the function is decoded, any pointer may be one to the new value. */
        is_doubtful |= !exchange->at && emulator.step.action == EMULATOR_WRITE &&
                       !emulator_is_near(emulator.step.place, EMULATOR_STACK);
        if (emulator.step.action != EMULATOR_COMPARE_EXCHANGE)
            continue;
        if (emulator.step.place != place)
            break;
        if (emulator.step.value.is_known && emulator.step.value.bits == new)
            return ALIKE;
        return is_doubtful || !emulator.step.value.is_known ? UNCLEAR : UNLIKE;
    }
    return UNLIKE;
}

/* The first transition whose examples both have at least that likeness, or NULL. */
static const struct transition *recognise(const struct search *search,
                                          const struct exchange *exchange, enum likeness least)
{
    for (const struct transition *it = transitions; it < transitions + ARRAY_SIZE(transitions);
         it++) {
        if (retry(search, exchange, it->examples[0].old, it->examples[0].new) >= least &&
            retry(search, exchange, it->examples[1].old, it->examples[1].new) >= least)
            return it;
    }
    return NULL;
}

bool tokio_sites_add(struct runtime *runtime, const struct x86_instruction *at, uint32_t cookie,
                     bool skips_bursts)
{
    struct probe_site site = {.cookie = cookie,
                              .is_rare = (uint8_t)cookie == TOKIO_SITE_STEAL,
                              .skips_bursts = skips_bursts};

    if (!probe_site_place(&site, runtime->module, at))
        return false;
    vec_each (other, &runtime->sites) {
        if (other->offset != site.offset)
            continue;
        other->skips_bursts &= skips_bursts;
        return other->cookie == cookie;
    }
    *vec_push(&runtime->sites) = site;
    return true;
}

static bool add_site(struct search *search, const struct exchange *exchange, enum tokio_site site)
{
    const struct x86_instruction *at = exchange->at;

    if (!at || at->first.kind != X86_OPERAND_FIELD || at->second.kind != X86_OPERAND_REGISTER)
        return false;

    unsigned kept = X86_FLAGS | 1U << X86_AX | 1U << at->first.reg;

    if (site == TOKIO_SITE_STEAL) {
        if (at->first.value != QUEUE_FIRST_WORD && at->first.value != QUEUE_FIRST_WORD + X86_WORD)
            return false;
        search->runtime->config.tokio.queue_buffer = (int32_t)at->first.value ^ X86_WORD;
        kept |= 1U << at->second.reg;
    } else if (at->first.value != 0) {
        return false;
    }
    return tokio_sites_add(
        search->runtime, x86_site_after(&exchange->code, at, kept),
        TOKIO_COOKIE(site, x86_saved_word(at->first.reg), x86_saved_word(at->second.reg)), false);
}

/* False if it changes a task's state and cannot be probed. Decoding is slow, so it comes last. */
static bool examine(struct search *search, uint64_t address)
{
    struct exchange exchange = {.address = address};

    if (!recognise(search, &exchange, UNCLEAR))
        return true;
    exchange.at = tokio_image_decode(&search->program->image, address, &exchange.code);

    bool is_instruction = !exchange.at || exchange.at->address == address;
    const struct transition *found = is_instruction ? recognise(search, &exchange, ALIKE) : NULL;
    bool is_added = found && add_site(search, &exchange, found->site);

    if (is_added)
        search->found |= 1U << found->site;
    if (is_added && found->site == TOKIO_SITE_RUN)
        intern_add_address(&search->runs, address);
    search->lacks_steals |= found && !is_added;
    return !found || is_added || found->site == TOKIO_SITE_STEAL;
}

static bool has_run_site(const struct search *search, const struct tokio_type *type)
{
    EMULATOR emulator = {0};

    tokio_try_task(&emulator, search->program, type, type->vtable.poll);
    /* Large frames begin with a loop that touches each page. */
    while (emulator_step(&emulator, search->program->poll_steps + 10000) &&
           emulator.step.action != EMULATOR_COMPARE_EXCHANGE)
        ;
    return intern_has_address(&search->runs, emulator.step.address);
}

static int find(struct search *search, struct error *error)
{
    const struct tokio_program *program = search->program;
    unsigned needed = 1U << TOKIO_SITE_RUN | 1U << TOKIO_SITE_EXIT;
    size_t candidates = 0;

    elf_each_chunk (chunk, program->image.file, program->image.text) {
        const uint8_t *end = chunk.bytes + chunk.size;

        /* lock, a REX prefix for 64 bits, and the opcode of cmpxchg. */
        for (const uint8_t *at = chunk.bytes; (at = memchr(at, 0xf0, end - at)); at++) {
            uint64_t address = chunk.address + (at - chunk.bytes);

            if ((at[1] & 0xf8) == 0x48 && at[2] == 0x0f && at[3] == 0xb1 &&
                ++candidates < CANDIDATES_MAX && !examine(search, address))
                return fail(error, STATUS_NO_RUNTIME,
                            "a change of a task's state at 0x%lx has no site", address);
        }
    }
    if (candidates >= CANDIDATES_MAX || tokio_image_is_spent(&program->image))
        return fail(error, STATUS_NO_RUNTIME, "it has too much code to search");
    vec_each (type, &program->types) {
        if (!has_run_site(search, type))
            return fail(error, STATUS_NO_RUNTIME,
                        "its polls have no place of their own to probe, as in a debug build");
        if (!TOKIO_IS_BLOCKING(type->vtable.offsets))
            needed |= 1U << TOKIO_SITE_STOP | 1U << TOKIO_SITE_WAKE;
    }
    if (needed & ~search->found)
        return fail(error, STATUS_NO_RUNTIME, "its polls end in an unfamiliar way");
    if (search->found >> TOKIO_SITE_STEAL & 1 && !search->lacks_steals)
        search->runtime->abilities |= SHOWS_STEALS;
    return 0;
}

int tokio_sites_find_exchanges(const struct tokio_program *program, struct runtime *runtime,
                               struct error *error)
{
    struct search search = {.program = program, .runtime = runtime};
    int result = find(&search, error);

    intern_clear(&search.runs);
    return result;
}
