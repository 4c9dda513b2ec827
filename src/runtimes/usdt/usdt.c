/* The adapter for any runtime that fires the USDT probes of provider "fiberprof". */
#include "runtimes/usdt/usdt.h"

#include <string.h>

#include "base/clock.h"
#include "runtimes/usdt/notes.h"
#include "runtimes/usdt/operand.h"
#include "sdk/jvm/native/abi.h"

#define PROVIDER "fiberprof"
#define BEACON_SECTION ".fiberprof.beacon"
#define SITES_MAX 8192
/* For all sites together. Each operand that names a symbol takes a search of the whole table. */
#define PARSING_MAX_NS (4 * NS_PER_S)

#define BIT(probe) (1U << (probe))
#define SLICE_PROBES (BIT(USDT_RUN) | BIT(USDT_NEST) | BIT(USDT_STOP))
#define PUBLISHING_PROBES (SLICE_PROBES | BIT(USDT_STEAL))

static const struct {
    const char *name;
    const char *parameters;
    size_t operand_count;
    unsigned abilities;
} probes[] = {
    [USDT_RUN] = {"run", "fiber, name", 2, 0},
    [USDT_NEST] = {"nest", "fiber, name", 2, 0},
    [USDT_STOP] = {"stop", "fiber, reason", 2, 0},
    [USDT_SPAWN] = {"spawn", "fiber, parent, name", 3, SHOWS_SPAWNS},
    [USDT_READY] = {"ready", "fiber", 1, SHOWS_READY},
    [USDT_STEAL] = {"steal", "fiber, victim_tid", 2, SHOWS_STEALS},
    [USDT_WORKER] = {"worker", "state, queue_len", 2,
                     SHOWS_PARKS | SHOWS_IO_POLLS | SHOWS_EXTERNAL_POLLS | SHOWS_HANDOFFS},
    [USDT_GC] = {"gc", "phase, begin", 2, SHOWS_GC},
    [USDT_ALLOC] = {"alloc", "bytes", 1, SHOWS_ALLOCATIONS},
};

struct usdt_runtime {
    struct runtime runtime;
    size_t note_count, spec_count, beacon_count;
    int64_t parsing_ns;
    bool has_provider, wants_allocations;
    bool names_steals;    /* `steal` has the fiber's name as a third operand */
    unsigned present;     /* a bit for each probe that has a site */
    unsigned unpublished; /* likewise, for sites in a module with no beacon to its thread record */
};

static int probe_named(const char *name)
{
    for (size_t probe = 0; probe < ARRAY_SIZE(probes); probe++)
        if (strcmp(probes[probe].name, name) == 0)
            return (int)probe;
    return -1;
}

static int parse_spec(const struct usdt_note *note, const struct module *module,
                      size_t operand_count, struct usdt_spec *spec, struct error *error)
{
    AUTO_FREE char *operands = xstrdup(note->operands);
    char *rest = NULL;

    for (size_t i = 0; i < operand_count; i++) {
        const char *text = strtok_r(i == 0 ? operands : NULL, " \t", &rest);
        const char *why = text ? usdt_operand_parse(text, module, &spec->operands[i]) : NULL;

        if (!text)
            return fail(error, STATUS_NO_RUNTIME,
                        "probe " PROVIDER ":%s in %.200s has too few operands (\"%.80s\"); fire "
                        "it as %s(%s)",
                        note->name, module->path, note->operands, note->name,
                        probes[spec->probe].parameters);
        if (why)
            return fail(error, STATUS_NO_RUNTIME,
                        "cannot read operand %.80s of probe " PROVIDER ":%s in %.200s: %s; fire "
                        "it through <fiberprof/probes.h>, or build with "
                        "-DSTAP_SDT_ARG_CONSTRAINT=nr",
                        text, note->name, module->path, why);
    }
    return 0;
}

/* Returns the spec's index, or -1 if the table is full. */
static int intern_spec(struct usdt_runtime *usdt, const struct usdt_spec *spec)
{
    struct usdt_spec *specs = usdt->runtime.config.usdt.specs;

    for (size_t i = 0; i < usdt->spec_count; i++)
        if (memcmp(&specs[i], spec, sizeof *spec) == 0) /* NOLINT: the padding is zeroed */
            return (int)i;
    if (usdt->spec_count == USDT_SPECS_MAX)
        return -1;
    memcpy(&specs[usdt->spec_count], spec, sizeof *spec);
    return (int)usdt->spec_count++;
}

static int locate_site(const struct usdt_note *note, struct probe_site *site, struct error *error)
{
    const struct module *module = site->module;
    const Elf64_Phdr *load = elf_file_load_at(module->elf, note->address);

    if (!load || !(load->p_flags & PF_X) || !usdt_is_nop(module->elf, note->address) ||
        !elf_file_offset_of(module->elf, note->address, &site->offset))
        return fail(error, STATUS_NO_RUNTIME,
                    "probe " PROVIDER ":%s in %.200s is not on a one-byte nop (at %#lx), so it is "
                    "unsafe to attach; rebuild the file, and do not rewrite it after linking",
                    note->name, module->path, note->address);
    /* The kernel counts only in a semaphore that the file backs, so not in .bss. */
    if (note->semaphore &&
        (note->semaphore % sizeof(uint16_t) ||
         !elf_file_offset_of(module->elf, note->semaphore, &site->semaphore_offset)))
        return fail(error, STATUS_NO_RUNTIME,
                    "the semaphore of probe " PROVIDER ":%s in %.200s is misaligned or not in the "
                    "file; define it as an unsigned short in section .probes",
                    note->name, module->path);
    return 0;
}

static const struct module *file_of(const struct probe_site *site)
{
    return site->module->original ?: site->module;
}

/* A linker that folds identical functions keeps the notes of both, and a library that is loaded
 * again has the probes of its file already. */
static bool has_site(const struct runtime *runtime, const struct probe_site *site)
{
    vec_each (known, &runtime->sites)
        if (file_of(known) == file_of(site) && known->offset == site->offset &&
            known->cookie == site->cookie)
            return true;
    return false;
}

static int add_site(struct usdt_runtime *usdt, const struct module *module,
                    const struct usdt_note *note, enum usdt_probe probe, struct error *error)
{
    struct probe_site site = {.module = module,
                              .is_rare = probe == USDT_STEAL || probe == USDT_GC,
                              .is_gc = probe == USDT_GC};
    size_t operand_count =
        probes[probe].operand_count + (probe == USDT_STEAL && usdt->names_steals);
    struct usdt_spec spec;
    int64_t start_ns = thread_cpu_ns();

    memset(&spec, 0, sizeof spec);
    spec.probe = probe;
    if (locate_site(note, &site, error) || parse_spec(note, module, operand_count, &spec, error))
        return -1;
    usdt->parsing_ns += thread_cpu_ns() - start_ns;
    if (usdt->parsing_ns > PARSING_MAX_NS)
        return fail(error, STATUS_NO_RUNTIME,
                    "the symbols in the operands of the probes of %.200s take too long to find; "
                    "build it with -DSTAP_SDT_ARG_CONSTRAINT=nr",
                    module->path);

    int index = intern_spec(usdt, &spec);
    if (index < 0 || (!module->original && ++usdt->note_count > SITES_MAX))
        return fail(error, STATUS_NO_RUNTIME,
                    "%.200s has too many " PROVIDER " probes (the limit is %d sites, with %d "
                    "different sets of operands); fire them from functions that are not inlined",
                    module->path, SITES_MAX, USDT_SPECS_MAX);
    site.cookie = index;
    if (has_site(&usdt->runtime, &site))
        return 0;
    if (module->original)
        return fail(error, STATUS_NO_RUNTIME,
                    "%.200s was loaded again, and the operands of probe " PROVIDER
                    ":%s (\"%.80s\") have moved; build it with -DSTAP_SDT_ARG_CONSTRAINT=nr",
                    module->path, note->name, note->operands);
    *vec_push(&usdt->runtime.sites) = site;
    return 0;
}

static bool add_beacon(struct usdt_runtime *usdt, const struct module *module)
{
    struct elf_section beacon;

    if (usdt->beacon_count == USDT_BEACONS_MAX ||
        !elf_file_section(module->elf, BEACON_SECTION, &beacon) || beacon.size != sizeof(int64_t))
        return false;
    usdt->runtime.config.usdt.beacons[usdt->beacon_count++] = module->bias + beacon.address;
    return true;
}

static int add_notes(struct usdt_runtime *usdt, const struct module *module, struct error *error)
{
    struct usdt_notes notes;
    bool is_intact = usdt_notes_read(module->elf, &notes);
    unsigned found = 0;
    int result = 0;

    vec_each (note, &notes.list) {
        if (result || strcmp(note->provider, PROVIDER) != 0)
            continue;

        int probe = probe_named(note->name);
        usdt->has_provider = true;
        if (!is_intact) {
            result = fail(error, STATUS_NO_RUNTIME,
                          "the USDT notes of %.200s are damaged, so some probes would be missed; "
                          "rebuild the file",
                          module->path);
        } else if (probe >= 0 && (probe != USDT_ALLOC || usdt->wants_allocations)) {
            result = add_site(usdt, module, note, probe, error);
            found |= BIT(probe);
        }
    }
    usdt_notes_free(&notes);

    usdt->present |= found;
    if ((found & PUBLISHING_PROBES) && !add_beacon(usdt, module))
        usdt->unpublished |= found & PUBLISHING_PROBES;
    return result;
}

/* The JVM agent's probes fire only for a fiberprof that has asked for it. */
static int add_own_notes(struct usdt_runtime *usdt, const struct module *module,
                         struct error *error)
{
    struct elf_section mark;

    return elf_file_section(module->elf, AGENT_SECTION, &mark) ? 0 : add_notes(usdt, module, error);
}

static unsigned abilities_of(const struct usdt_runtime *usdt)
{
    unsigned abilities = REUSES_IDS;

    for (size_t probe = 0; probe < ARRAY_SIZE(probes); probe++)
        if (usdt->present & BIT(probe))
            abilities |= probes[probe].abilities;
    if (!(usdt->unpublished & SLICE_PROBES))
        abilities |= SHOWS_CURRENT_FIBER;
    if (!usdt->unpublished)
        abilities |= SHOWS_WORKER_COUNTS;
    return abilities;
}

static int usdt_add_module(struct runtime *runtime, const struct module *module,
                           struct error *error)
{
    struct usdt_runtime *usdt = (struct usdt_runtime *)runtime;
    AUTO_FREE struct usdt_runtime *before = xcalloc(1, sizeof *before);

    *before = *usdt;

    int result = add_own_notes(usdt, module, error);
    if (result) {
        /* The array of sites may have moved. */
        before->runtime.sites.items = runtime->sites.items;
        before->runtime.sites.capacity = runtime->sites.capacity;
        *usdt = *before;
    }
    runtime->abilities = abilities_of(usdt);
    return result;
}

static int require_slice_probes(const struct usdt_runtime *usdt, struct error *error)
{
    const struct process *process = usdt->runtime.process;
    bool has_start = usdt->present & (BIT(USDT_RUN) | BIT(USDT_NEST));
    bool has_stop = usdt->present & BIT(USDT_STOP);

    if (has_start && has_stop)
        return 0;
    return fail(error, STATUS_NO_RUNTIME,
                "process %d (%s) has " PROVIDER " probes but no %s probe; fire run and stop around "
                "each slice",
                process->pid, process->command,
                has_start  ? "stop"
                : has_stop ? "run"
                           : "run or stop");
}

static enum open_result usdt_open(struct runtime *runtime, const struct runtime_options *options,
                                  struct error *error)
{
    struct usdt_runtime *usdt = (struct usdt_runtime *)runtime;

    usdt->wants_allocations = options->wants_allocations;
    vec_each (module, &runtime->process->modules)
        if (add_own_notes(usdt, *module, error) < 0)
            return OPEN_REFUSED;
    /* A library that is yet to be loaded may have the probes that are missing. */
    if (!usdt->has_provider || require_slice_probes(usdt, error) < 0)
        return OPEN_ABSENT;
    runtime->abilities = abilities_of(usdt);
    return OPEN_DONE;
}

int usdt_borrow_probes(struct runtime *runtime, const struct module *module, struct error *error)
{
    AUTO_FREE struct usdt_runtime *usdt = xcalloc(1, sizeof *usdt);

    usdt->runtime.process = runtime->process;
    usdt->names_steals = true;

    int result = add_notes(usdt, module, error) || require_slice_probes(usdt, error) ? -1 : 0;
    runtime->sites = usdt->runtime.sites;
    runtime->config = usdt->runtime.config;
    runtime->abilities = abilities_of(usdt);
    return result;
}

/* BPF cannot bring in a page, so a name that was not resident comes as its address. */
static char *usdt_name_group(struct runtime *runtime, const struct group_key *key, char **location)
{
    char name[GROUP_TEXT_MAX];

    (void)location;
    if (!process_read_string(runtime->process, key->address, name, sizeof name) || !name[0])
        return NULL;
    return xstrdup(name);
}

const struct adapter usdt_adapter = {
    .name = "usdt",
    .id = RUNTIME_usdt,
    .advice = &usdt_advice,
    .size = sizeof(struct usdt_runtime),
    .open = usdt_open,
    .add_module = usdt_add_module,
    .name_group = usdt_name_group,
};
