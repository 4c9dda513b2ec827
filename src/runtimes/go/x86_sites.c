/*
 * Nearly every site is a call from one runtime function to another. The caller is taken from the
 * inline tree, so a site is found in every function that it was inlined into. If -pgo inlined
 * the callee, no call is left to probe: casgstatus's compare-and-swap then stands in for it, and
 * for runqput the return from newproc1. Any other inlined callee is a refusal.
 */
#include "runtimes/go/sites.h"

#include <string.h>

#include "arch/references.h"
#include "arch/x86/origins.h"
#include "arch/x86/sites.h"
#include "runtimes/go/site_rules.h"
#include "runtimes/go/x86_code.h"
#include "runtimes/x86_site.h"

#define RUNTIME_FUNCTIONS_MAX 16384
#define RUNTIME_BYTES_MAX (8U << 20)
#define INLINED_CALLS_MAX 4096
#define SITES_MAX 256

struct search {
    const struct go_moduledata *module;
    const struct module *file;
    bool wants_labels, wants_victims;
    uint32_t status_offset; /* of g.atomicstatus */
    struct go_function casgstatus;
    VEC(struct probe_site) sites;
    struct {
        bool is_linked; /* the caller is in the program, inlined or not */
        bool is_found;
        bool is_inlined_away; /* in at least one place */
        bool is_unrecognised; /* likewise */
    } outcomes[ARRAY_SIZE(rules)];
};

/* The function in whose source the instruction at `pc` was written. */
static struct go_name source_function(const struct search *search,
                                      const struct go_function *function, uint64_t pc)
{
    struct go_frame frame;

    if (go_pclntab_frames(search->module, function, pc, &frame, 1) == 0)
        return (struct go_name){""};
    return go_pclntab_name(search->module, frame.function);
}

static bool is_named(const char *wanted, const struct go_name *name)
{
    return wanted && strcmp(wanted, name->text) == 0;
}

static bool is_callee_of_a_rule(const struct go_name *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (is_named(rules[i].callee, name))
            return true;
    return false;
}

static void add_site(struct search *search, size_t rule, const struct x86_instruction *at,
                     uint32_t cookie_flags)
{
    struct probe_site site = {
        .cookie = rules[rule].site | cookie_flags,
        .is_rare = kinds[rules[rule].site].ability & (SHOWS_STEALS | SHOWS_GC),
        .is_gc = kinds[rules[rule].site].ability & SHOWS_GC,
    };

    if (search->sites.count == SITES_MAX || !probe_site_place(&site, search->file, at)) {
        search->outcomes[rule].is_unrecognised = true;
        return;
    }
    search->outcomes[rule].is_found = true;
    *vec_push(&search->sites) = site;
}

/* On the call of runqgrab, as no register has the victim after it. Failed attempts hit it too. */
static void add_victim_site(struct search *search, const struct x86_instruction *call)
{
    struct probe_site site = {.cookie = GO_SITE_STEAL_FROM};

    if (call->probe == X86_PROBE_EMULATED && search->sites.count < SITES_MAX &&
        probe_site_place(&site, search->file, call))
        *vec_push(&search->sites) = site;
}

static uint32_t goroutine_in(enum x86_register reg)
{
    return GO_COOKIE_HAS_REGISTER | x86_saved_word(reg) << GO_COOKIE_REGISTER_SHIFT;
}

/* `at` is a call, or the compare-and-swap of an inlined casgstatus. */
static bool arguments_match(const struct rule *rule, const x86_code *code,
                            const struct x86_instruction *at)
{
    bool is_call = at->operation == X86_CALL;
    int64_t from, to;

    if (!rule->from)
        return true;
    x86_trace_origins(code, GO_CALLEE_SAVED);

    bool has_from = x86_constant_at(at, is_call ? X86_BX : X86_AX, &from);
    bool has_to = x86_constant_at(at, is_call ? X86_CX : at->second.reg, &to);

    if ((has_from && from != rule->from) || (has_to && to != rule->to))
        return false;
    /* A status can be a variable. Either one is enough to tell a known caller's calls apart. */
    return rule->caller ? has_from || has_to : has_from && has_to;
}

static void apply_rules(struct search *search, const x86_code *code,
                        const struct x86_instruction *at, const struct go_name *caller,
                        const struct go_name *callee)
{
    bool *mismatch = NULL;

    /* Its calls of casgstatus are only the slow path of a switch that has its own site. */
    if (is_named("runtime.coroswitch_m", caller) && is_named(CASGSTATUS, callee))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        const struct rule *rule = &rules[i];

        if (!is_named(rule->callee, callee) ||
            (rule->caller ? !is_named(rule->caller, caller) : mismatch != NULL))
            continue;
        if (!arguments_match(rule, code, at)) {
            if (rule->caller)
                mismatch = &search->outcomes[i].is_unrecognised;
            continue;
        }
        if (at->operation == X86_CALL)
            add_site(search, i, rule->placement == ON_CALL ? at : x86_nonzero_result_site(code, at),
                     0);
        else
            add_site(search, i, x86_exchange_site(code, at),
                     goroutine_in(at->first.reg) | GO_COOKIE_MAY_FAIL);
        if (rule->site == GO_SITE_STEAL && search->wants_victims)
            add_victim_site(search, at);
        return;
    }
    if (mismatch)
        *mismatch = true;
}

static void examine_call(struct search *search, const struct go_function *function,
                         const x86_code *code, const struct x86_instruction *call)
{
    struct go_name callee = go_code_callee(search->module, call);

    if (!is_callee_of_a_rule(&callee))
        return;

    struct go_name caller = source_function(search, function, call->address);

    apply_rules(search, code, call, &caller, &callee);
}

/* Finds the compare-and-swap of one inlined casgstatus, and returns whether there is any. */
static bool examine_inlined_transition(struct search *search, const struct go_function *function,
                                       const x86_code *code, uint32_t index,
                                       const struct go_name *caller, const struct go_name *callee)
{
    bool is_found = false;

    vec_each (at, code) {
        if (at->operation != X86_COMPARE_EXCHANGE || at->first.kind != X86_OPERAND_FIELD ||
            at->first.value != search->status_offset || at->second.kind != X86_OPERAND_REGISTER ||
            !go_pclntab_is_within(search->module, function, at->address, index))
            continue;
        apply_rules(search, code, at, caller, callee);
        is_found = true;
    }
    return is_found;
}

/* newproc.func1 passes to runqput the goroutine that newproc1 has just returned. */
static bool examine_inlined_creation(struct search *search, const x86_code *code, size_t rule)
{
    const struct x86_instruction *call = NULL;

    vec_each (at, code) {
        if (strcmp(go_code_callee(search->module, at).text, "runtime.newproc1") != 0)
            continue;
        if (call)
            return false;
        call = at;
    }
    if (call)
        add_site(search, rule, x86_site_after(code, call, 1U << X86_AX), goroutine_in(X86_AX));
    return call;
}

/* The last inlined instruction is the store, which no compiler may move out of its branch. The nop
 * that marks the inlined call is just before it. NULL if there is none. */
static const struct x86_instruction *find_sweep_end(const struct search *search,
                                                    const struct go_function *function,
                                                    const x86_code *code)
{
    const struct x86_instruction *last = NULL;

    vec_each (at, code) {
        if (at->operation != X86_OTHER)
            continue;

        struct go_frame frames[4];
        size_t count =
            go_pclntab_frames(search->module, function, at->address, frames, ARRAY_SIZE(frames));
        struct go_name callee = count > 1
                                    ? go_pclntab_name(search->module, frames[count - 2].function)
                                    : (struct go_name){""};

        for (size_t i = 0; i < ARRAY_SIZE(sweep_end_callees); i++)
            if (is_named(sweep_end_callees[i], &callee))
                last = at;
    }
    return last ? x86_site_up_to(code, last) : NULL;
}

/* Notes that the function is in the program. Returns whether a rule names it as a caller. */
static bool note_linked(struct search *search, const struct go_name *name)
{
    bool is_caller = false;

    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (is_named(rules[i].caller, name))
            is_caller = search->outcomes[i].is_linked = true;
    return is_caller;
}

static void examine_inlined(struct search *search, const struct go_function *function,
                            const x86_code *code, uint32_t index)
{
    struct go_inlined_call call;

    if (!go_pclntab_inlined_call(search->module, function, index, &call))
        return;

    struct go_name callee = go_pclntab_name(search->module, call.callee);
    /* Finding the caller is slow, and it matters only for a rule's callee. */
    struct go_name caller = is_callee_of_a_rule(&callee)
                                ? source_function(search, function, call.caller_pc)
                                : (struct go_name){""};

    if (is_named(CASGSTATUS, &callee) &&
        examine_inlined_transition(search, function, code, index, &caller, &callee))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        if (!rules[i].callee)
            search->outcomes[i].is_inlined_away |= is_named(rules[i].caller, &callee);
        else if (is_named(rules[i].callee, &callee) && is_named(rules[i].caller, &caller))
            search->outcomes[i].is_inlined_away |=
                rules[i].site != GO_SITE_CREATE || !examine_inlined_creation(search, code, i);
    }
}

static bool may_call_casgstatus(const struct search *search, const struct go_function *function)
{
    struct elf_section code = {function->entry, function->end - function->entry};

    code_each_reference (call, search->module->elf, code, CODE_CALLS) {
        if (call.target == search->casgstatus.entry)
            return true;
    }
    /* If it cannot be read, it may. */
    return !go_image_read(search->module->image, function->end - 1, &(uint8_t){0}, 1);
}

/* False if the function cannot be read. */
static bool examine_function(struct search *search, const struct go_function *function)
{
    uint32_t inlined_count = go_pclntab_inlined_count(search->module, function);
    struct go_name name = go_pclntab_name(search->module, function->name);
    bool is_of_interest = note_linked(search, &name);

    for (uint32_t i = 0; i < inlined_count; i++) {
        struct go_inlined_call call;

        if (i == INLINED_CALLS_MAX || !go_pclntab_inlined_call(search->module, function, i, &call))
            return false;

        struct go_name callee = go_pclntab_name(search->module, call.callee);

        is_of_interest |= note_linked(search, &callee) || is_named(CASGSTATUS, &callee);
    }
    if (!is_of_interest && !may_call_casgstatus(search, function))
        return true;

    X86_CODE code = go_code_decode(search->module, function);

    if (!code.count)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        if (rules[i].placement == ON_ENTRY && is_named(rules[i].caller, &name))
            add_site(search, i, x86_site_from(&code, code.items, 1U << X86_AX), 0);
        else if (rules[i].placement == ON_INLINED && is_named(rules[i].caller, &name))
            add_site(search, i, find_sweep_end(search, function, &code), 0);
    }
    for (uint32_t i = 0; i < inlined_count; i++)
        examine_inlined(search, function, &code, i);
    vec_each (at, &code)
        if (at->operation == X86_CALL && !at->never_returns)
            examine_call(search, function, &code, at);
    return true;
}

/* Selects by compilation unit, as go:linkname gives some functions another package's name. */
static int examine_runtime(struct search *search, struct error *error)
{
    uint64_t count = 0, bytes = 0;

    if (!go_pclntab_function_named(search->module, CASGSTATUS, &search->casgstatus))
        return fail(error, STATUS_NO_RUNTIME, "it has no " CASGSTATUS);
    for (uint32_t i = 0; i < search->module->function_count; i++) {
        struct go_function function;

        if (!go_pclntab_function(search->module, i, &function))
            return fail(error, STATUS_NO_RUNTIME, "its function table is damaged");
        if (function.unit != search->casgstatus.unit)
            continue;
        bytes += function.end - function.entry;
        if (++count > RUNTIME_FUNCTIONS_MAX || bytes > RUNTIME_BYTES_MAX)
            return fail(error, STATUS_NO_RUNTIME, "its runtime is larger than any of Go's");
        if (!examine_function(search, &function))
            return fail(error, STATUS_NO_RUNTIME, "%s cannot be decoded",
                        go_pclntab_name(search->module, function.name).text);
    }
    return 0;
}

/* Fails unless every place at which the event happens has a site. */
static int check_complete(const struct search *search, enum go_site site, struct error *error)
{
    bool is_found = false;

    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        const char *caller = rules[i].caller ? rules[i].caller : "the runtime";

        if (rules[i].site != site)
            continue;
        if (search->outcomes[i].is_inlined_away)
            return fail(error, STATUS_NO_RUNTIME,
                        "the call with which %s %s was inlined, as -pgo can do", caller,
                        kinds[site].event);
        if (search->outcomes[i].is_unrecognised ||
            (search->outcomes[i].is_linked && !search->outcomes[i].is_found))
            return fail(error, STATUS_NO_RUNTIME, "the code with which %s %s is unfamiliar", caller,
                        kinds[site].event);
        is_found |= search->outcomes[i].is_found;
    }
    if (!is_found && !kinds[site].may_be_unlinked)
        return fail(error, STATUS_NO_RUNTIME, "it has no code that %s", kinds[site].event);
    return 0;
}

static int keep_complete(const struct search *search, struct runtime *runtime, struct error *error)
{
    unsigned lost = 0;

    for (enum go_site site = 0; site < ARRAY_SIZE(kinds); site++) {
        if ((site == GO_SITE_SET_LABELS && !search->wants_labels) ||
            check_complete(search, site, error) == 0)
            continue;
        if (!kinds[site].ability)
            return -1;
        /* Null is better than a count that misses some. */
        lost |= kinds[site].ability;
    }
    vec_each (found, &search->sites) {
        unsigned ability = kinds[found->cookie & GO_COOKIE_SITE].ability;

        if ((found->cookie == GO_SITE_SET_LABELS && !search->wants_labels) ||
            (ability && !(ability & runtime->abilities & ~lost)))
            continue;
        *vec_push(&runtime->sites) = *found;
    }
    runtime->abilities &= ~lost;
    return 0;
}

int go_sites_find(const struct go_file *file, const struct runtime_options *options,
                  struct runtime *runtime, struct error *error)
{
    struct search search = {
        .module = &file->data,
        .file = file->module,
        .wants_labels = options->label_key != NULL,
        .wants_victims = options->is_traced,
        .status_offset = runtime->config.go.g_atomicstatus,
    };
    int result = examine_runtime(&search, error) < 0 ? -1 : keep_complete(&search, runtime, error);

    free(search.sites.items);
    return result;
}
