#include "capture/profile/stack_sums.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "bpf/abi/phase.h"

#define OPEN_STAYS_MAX 200000

struct open_stay {
    uint64_t stay;
    int64_t start_ns;
    struct profile_sample sample; /* owns all that it points to */
    UT_hash_handle hh;
};

static const char *const wait_words[PHASE_NONE + 1] = {
    [PHASE_SYSCALL] = "syscall", [PHASE_IO] = "io", [PHASE_TIMER] = "timer", [PHASE_LOCK] = "lock",
    [PHASE_CHANNEL] = "channel", [PHASE_GC] = "gc", [PHASE_OTHER] = "other",
};

static size_t list_labels(const struct stack_record *record,
                          struct profile_label labels[PROFILE_MAX_LABELS])
{
    const struct stack_label *own = (const void *)(record->words + record->used_words -
                                                   record->copy_words - record->label_words);
    size_t count = 0;

    if (record->phase <= PHASE_NONE && wait_words[record->phase])
        labels[count++] = (struct profile_label){"parked_by", wait_words[record->phase]};
    for (size_t i = 0; i < record->label_words / STACK_LABEL_WORDS && count < PROFILE_MAX_LABELS;
         i++)
        labels[count++] = (struct profile_label){own[i].key, own[i].value};
    return count;
}

static struct profile_sample copy_sample(const struct profile_sample *sample)
{
    struct profile_sample copy = *sample;
    struct profile_label *labels = xcalloc(sample->label_count + 1, sizeof *labels);
    uint32_t *stack = xcalloc(sample->depth + 1, sizeof *stack);

    for (size_t i = 0; i < sample->label_count; i++)
        labels[i] = (struct profile_label){xstrdup(sample->labels[i].key),
                                           xstrdup(sample->labels[i].value)};
    copy.labels = labels;
    copy.stack = memcpy(stack, sample->stack, sample->depth * sizeof *stack);
    copy.group = sample->group ? xstrdup(sample->group) : NULL;
    return copy;
}

static void free_stay(struct open_stay *open)
{
    for (size_t i = 0; i < open->sample.label_count; i++) {
        free((void *)open->sample.labels[i].key);
        free((void *)open->sample.labels[i].value);
    }
    free((void *)open->sample.labels);
    free((void *)open->sample.stack);
    free((void *)open->sample.group);
    free(open);
}

static void begin_stay(struct stack_sums *sums, const struct stack_record *record,
                       const struct profile_sample *sample)
{
    uint64_t stay = record->stay;
    struct open_stay *open;

    HASH_FIND(hh, sums->stays, &stay, sizeof stay, open);
    if (open) {
        HASH_DEL(sums->stays, open);
        free_stay(open);
        sums->profile->lost_samples++;
    }
    if (HASH_COUNT(sums->stays) == OPEN_STAYS_MAX) {
        sums->profile->lost_samples++;
        return;
    }
    open = xcalloc(1, sizeof *open);
    open->stay = stay;
    open->start_ns = (int64_t)record->header.time_ns;
    open->sample = copy_sample(sample);
    HASH_ADD(hh, sums->stays, stay, sizeof stay, open);
}

struct profile_sample stack_sums_describe(struct stack_names *names,
                                          const struct stack_record *record,
                                          struct profile_label labels[PROFILE_MAX_LABELS])
{
    return (struct profile_sample){
        .fiber = stack_names_fiber(names, record),
        .group = stack_names_group(names, record),
        .worker = (pid_t)record->tid,
        .labels = labels,
        .label_count = list_labels(record, labels),
        .count = 1,
        .weight_ns = (int64_t)record->weight,
    };
}

void stack_sums_add(struct stack_sums *sums, struct stack_names *names,
                    const struct stack_record *record)
{
    uint32_t locations[PROFILE_MAX_DEPTH];
    struct profile_label labels[PROFILE_MAX_LABELS];
    struct profile_sample sample = stack_sums_describe(names, record, labels);
    enum group_match match = group_pattern_match(&sums->groups, sample.group);

    if (match == GROUP_LEFT_OUT)
        return;
    if (match == GROUP_KEPT_ALONE) {
        stack_sums_end_stays(sums, 0, true);
        profile_drop_samples(sums->profile);
    }
    stack_names_locate(names, record, sums->profile, locations, &sample);
    if (record->header.kind == RECORD_SAMPLE) {
        profile_add(sums->profile, &sample);
        return;
    }
    sums->has_thinned |= record->weight > 1;
    if (record->header.kind == RECORD_PARK && !sums->has_many_parks)
        sums->has_many_parks =
            intern_add(&sums->park_stack, locations, sample.depth * sizeof *locations) > 0;
    begin_stay(sums, record, &sample);
}

static void enter_stay(struct stack_sums *sums, struct open_stay *open, int64_t end_ns)
{
    /* Until now the weight was how many stays this one stands for. */
    open->sample.weight_ns *= end_ns - open->start_ns;
    if (open->sample.weight_ns > 0)
        profile_add(sums->profile, &open->sample);
}

void stack_sums_end_stay(struct stack_sums *sums, uint64_t stay, int64_t end_ns)
{
    struct open_stay *open;

    HASH_FIND(hh, sums->stays, &stay, sizeof stay, open);
    if (!open)
        return;
    HASH_DEL(sums->stays, open);
    enter_stay(sums, open, end_ns);
    free_stay(open);
}

void stack_sums_end_stays(struct stack_sums *sums, int64_t end_ns, bool are_trusted)
{
    struct open_stay *open = sums->stays, *next;

    HASH_CLEAR(hh, sums->stays);
    for (; open; open = next) {
        next = open->hh.next;
        if (are_trusted)
            enter_stay(sums, open, end_ns);
        else
            sums->profile->lost_samples++;
        free_stay(open);
    }
}
