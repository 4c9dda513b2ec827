#include "runtimes/go/sched.h"

#include "runtimes/go/code.h"

/* How far from npidle the other fields may be. */
#define REACH 512
#define ANY_SIZE 0

static bool touches(const go_uses *uses, uint64_t variable, unsigned size)
{
    vec_each (use, uses)
        if (use->variable == variable && (size == ANY_SIZE || use->variable_size == size))
            return true;
    return false;
}

/* Either `name` does, or the function that is otherwise inlined in it. */
static bool function_touches(const struct go_moduledata *module, const char *name,
                             const char *inlined, uint64_t variable)
{
    AUTO_FREE go_uses uses = go_code_uses_named(module, name);

    if (touches(&uses, variable, ANY_SIZE))
        return true;

    AUTO_FREE go_uses inner = go_code_uses_named(module, inlined);

    return touches(&inner, variable, ANY_SIZE);
}

/* pidleput links a P into pidle and counts it in npidle, which comes next. */
static uint64_t find_npidle(const struct go_moduledata *module, const go_uses *schedtrace)
{
    AUTO_FREE go_uses pidleput = go_code_uses_named(module, "runtime.pidleput");

    vec_each (use, &pidleput)
        if (use->variable && touches(schedtrace, use->variable, ANY_SIZE) &&
            touches(&pidleput, use->variable - 8, 8))
            return use->variable;
    return 0;
}

/* Gosched links a goroutine into runq, whose length schedtrace prints. It comes after npidle,
 * nmspinning and, from 1.20, needspinning. */
static uint64_t find_runq(const struct go_moduledata *module, const go_uses *schedtrace,
                          uint64_t npidle)
{
    for (uint64_t runq = npidle + 8; runq <= npidle + 16; runq += 8)
        if (touches(schedtrace, runq + GO_RUNQ_LENGTH_OFFSET, 4) &&
            function_touches(module, "runtime.goschedImpl", "runtime.globrunqput", runq))
            return runq;
    return 0;
}

/* The one slice that both schedtrace and preemptall range over. */
static uint64_t find_allp(const struct go_moduledata *module, const go_uses *schedtrace)
{
    AUTO_FREE go_uses preemptall = go_code_uses_named(module, "runtime.preemptall");

    vec_each (use, &preemptall)
        if (use->kind == GO_USE_LOAD && touches(&preemptall, use->variable + 8, 8) &&
            touches(schedtrace, use->variable, 8) && touches(schedtrace, use->variable + 8, 8))
            return use->variable;
    return 0;
}

/* casgstatus also counts in a field after timeToRun's buckets, whose distance tells their form. */
static void find_time_to_run(const struct go_file *file, uint64_t npidle, struct go_sched *sched)
{
    static const struct {
        struct go_histogram_form form;
        unsigned words_between;
    } forms[] = {
        {{GO_HISTOGRAM_BUCKETS_MAX, 16, 1}, 0}, /* up to 1.19, timeToRun.underflow */
        {{160, 4, 64}, 3},                      /* totalMutexWaitTime */
    };
    AUTO_FREE go_uses uses = go_code_uses_named(&file->data, "runtime.casgstatus");

    vec_each (use, &uses) {
        for (size_t i = 0; i < ARRAY_SIZE(forms) && use->variable - npidle < REACH; i++) {
            uint64_t words = forms[i].form.buckets + forms[i].words_between;

            if (!touches(&uses, use->variable + 8 * words, ANY_SIZE))
                continue;
            sched->time_to_run = use->variable + file->module->bias;
            sched->form = forms[i].form;
            return;
        }
    }
}

/* The first field, from which newproc1 and oneNewExtraM take their ids. */
static uint64_t find_goidgen(const struct go_moduledata *module, uint64_t npidle)
{
    AUTO_FREE go_uses newproc1 = go_code_uses_named(module, "runtime.newproc1");
    AUTO_FREE go_uses extra = go_code_uses_named(module, "runtime.oneNewExtraM");

    for (uint64_t field = npidle - REACH; field != npidle; field += 8)
        if (touches(&newproc1, field, ANY_SIZE) && touches(&extra, field, ANY_SIZE) &&
            function_touches(module, "runtime.pollWork", "runtime.findRunnable", field + 8))
            return field;
    return 0;
}

bool go_sched_find(const struct go_file *file, struct go_config *config, struct go_sched *sched)
{
    const struct go_moduledata *module = &file->data;
    AUTO_FREE go_uses schedtrace = go_code_uses_named(module, "runtime.schedtrace");
    uint64_t npidle = find_npidle(module, &schedtrace), bias = file->module->bias;

    if (npidle <= REACH)
        return false;

    uint64_t runq = find_runq(module, &schedtrace, npidle), allp = find_allp(module, &schedtrace);
    uint64_t goidgen = find_goidgen(module, npidle), syscalls = npidle - 12;

    find_time_to_run(file, npidle, sched);
    sched->goidgen = goidgen ? goidgen + bias : 0;
    if (function_touches(module, "runtime.exitsyscallNoP", "runtime.decGSyscallNoP", syscalls))
        sched->syscalls_without_p = syscalls + bias;
    config->sched_npidle = npidle + bias;
    config->sched_runq = runq + bias;
    config->allp = allp + bias;
    return runq && allp;
}
