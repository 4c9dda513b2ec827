#include "runtimes/go/globals.h"

#include <string.h>

#include "runtimes/go/code.h"

/* runtime.forEachG ranges over allgs, so it loads that slice's pointer and length. */
static bool find_allgs(const struct go_moduledata *module, uint64_t *allgs)
{
    uint64_t loads[2];
    size_t count = 0;
    AUTO_FREE go_uses uses = go_code_uses_named(module, "runtime.forEachG");

    vec_each (use, &uses)
        if (use->kind == GO_USE_LOAD && count++ < ARRAY_SIZE(loads))
            loads[count - 1] = use->target;
    if (count != ARRAY_SIZE(loads))
        return false;

    size_t lower = loads[1] < loads[0];

    *allgs = loads[lower];
    return loads[!lower] == *allgs + sizeof(uint64_t);
}

enum phase go_wait_phase(const char *reason)
{
    static const struct {
        const char *prefix;
        enum phase phase;
    } phases[] = {
        {"IO wait", PHASE_IO},
        {"sleep", PHASE_TIMER},
        {"chan ", PHASE_CHANNEL},
        {"select", PHASE_CHANNEL},
        {"semacquire", PHASE_LOCK},
        {"sync.", PHASE_LOCK},
        {"GC ", PHASE_GC},
        {"garbage collection", PHASE_GC},
        {"force gc", PHASE_GC},
        {"wait for GC", PHASE_GC},
        {"finalizer wait", PHASE_GC},
        {"cleanup wait", PHASE_GC},
        {"flushing proc caches", PHASE_GC},
        {"stopping the world", PHASE_GC},
        {"preempted", PHASE_GC}, /* by suspendG, to have its stack scanned */
    };

    for (size_t i = 0; i < ARRAY_SIZE(phases); i++)
        if (strncmp(reason, phases[i].prefix, strlen(phases[i].prefix)) == 0)
            return phases[i].phase;
    return PHASE_OTHER;
}

static bool read_table_string(const struct go_moduledata *module, uint64_t table, size_t index,
                              char text[GO_WAIT_REASON_MAX])
{
    uint64_t string[2]; /* its bytes and its length */

    if (!go_image_read_words(module->image, table + index * sizeof string, string, 2) ||
        string[1] == 0 || string[1] >= GO_WAIT_REASON_MAX)
        return false;
    text[string[1]] = '\0';
    return go_image_read(module->image, string[0], text, string[1]);
}

static bool table_has(const struct go_moduledata *module, uint64_t table, size_t index,
                      const char *wanted)
{
    char text[GO_WAIT_REASON_MAX];

    return read_table_string(module, table, index, text) && strcmp(text, wanted) == 0;
}

/* An array of strings that the function `user` indexes, known by its string at index 1; or 0. */
static uint64_t find_table(const struct go_moduledata *module, const char *user, const char *second)
{
    AUTO_FREE go_uses uses = go_code_uses_named(module, user);

    vec_each (use, &uses)
        if (use->kind == GO_USE_ADDRESS && table_has(module, use->target, 1, second))
            return use->target;
    return 0;
}

static bool read_reasons(const struct go_moduledata *module, go_wait_reasons reasons)
{
    /* The numbers of runtime.waitReasonStrings move between releases, but this one has not. */
    static const char first[] = "GC assist marking";
    char reason[GO_WAIT_REASON_MAX];
    uint64_t table = find_table(module, "runtime.goroutineheader", first)
                         ?: find_table(module, "runtime.waitReason.String", first);

    if (!table)
        return false;
    /* This may run on into the next table, whose numbers no goroutine ever waits for. */
    for (size_t i = 1; i < GO_WAIT_REASONS && read_table_string(module, table, i, reason); i++)
        memcpy(reasons[i], reason, strlen(reason));
    return true;
}

/* Compares enum go_status with runtime.gStatusStrings. */
static int check_statuses(const struct go_moduledata *module, int minor, struct error *error)
{
    static const struct {
        const char *word;
        enum go_status status;
        int since_minor;
    } statuses[] = {
        {"idle", GO_IDLE, 0},
        {"running", GO_RUNNING, 0},
        {"syscall", GO_SYSCALL, 0},
        {"waiting", GO_WAITING, 0},
        {"dead", GO_DEAD, 0},
        {"copystack", GO_COPYSTACK, 0},
        {"preempted", GO_PREEMPTED, 0},
        {"leaked", GO_LEAKED, 26},
        {"waiting for cgo callback", GO_DEAD_EXTRA, 26},
    };
    uint64_t table = find_table(module, "runtime.goroutineheader", "runnable");

    if (!table)
        return fail(error, STATUS_NO_RUNTIME, "the table of goroutine statuses is missing");
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
        if (minor >= statuses[i].since_minor &&
            !table_has(module, table, statuses[i].status, statuses[i].word))
            return fail(error, STATUS_NO_RUNTIME, "goroutine status %d is not \"%s\"",
                        statuses[i].status, statuses[i].word);
    if (!go_code_clears_bit(module, "runtime.goroutineheader", GO_SCAN_BIT))
        return fail(error, STATUS_NO_RUNTIME, "the scan bit of a goroutine's status has moved");
    return 0;
}

int go_globals_find(const struct go_moduledata *module, int minor, uint64_t bias,
                    struct go_config *config, go_wait_reasons reasons, struct error *error)
{
    uint64_t allgs;

    if (!find_allgs(module, &allgs))
        return fail(error, STATUS_NO_RUNTIME, "runtime.forEachG does not lead to the goroutines");
    config->allgs = allgs + bias;
    if (!go_code_find_current_g(module, bias, config))
        return fail(error, STATUS_NO_RUNTIME, "gogo does not lead to the current goroutine");
    if (!read_reasons(module, reasons))
        return fail(error, STATUS_NO_RUNTIME, "the table of wait reasons is missing");
    for (size_t i = 0; i < GO_WAIT_REASONS; i++)
        config->wait_phase[i] = go_wait_phase(reasons[i]);
    return check_statuses(module, minor, error);
}
