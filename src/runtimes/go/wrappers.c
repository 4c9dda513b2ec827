#include "runtimes/go/wrappers.h"

#include <sys/param.h>
#include <unistd.h>

#include "arch/references.h"
#include "base/intern.h"
#include "runtimes/go/code.h"

#define CALLS_MAX (16U << 20)
#define SPAWNER_CALLS_MAX (1U << 17)
#define FUNCTIONS_MAX 4096 /* of callers, and of closures */
#define CALLER_BYTES_MAX (64U << 10)
#define CLOSURES_IN_FUNCTION_MAX 256
#define FILTER_SIZE 16384

/* The text is read only once, for what may be its calls. Addresses count from its start. */
struct call {
    uint32_t place, callee;
};

struct search {
    const struct go_file *file;
    struct go_config *config;
    VEC(struct call) calls;
    struct intern callers, closures; /* the entries of all that have been examined */
};

/* The slot that holds the entry, or the free one for it. -1 if there is neither. */
static int slot_for(const struct go_config *config, uint64_t entry)
{
    for (unsigned probe = 0; probe < GO_WRAPPER_PROBES; probe++) {
        unsigned slot = GO_WRAPPER_SLOT(entry, probe);

        if (config->wrappers[slot].entry == entry || !config->wrappers[slot].entry)
            return (int)slot;
    }
    return -1;
}

const struct go_wrapper *go_wrappers_find(const struct go_config *config, uint64_t entry)
{
    int slot = slot_for(config, entry);

    return slot >= 0 && config->wrappers[slot].entry ? &config->wrappers[slot] : NULL;
}

static bool is_new(struct intern *seen, uint64_t entry)
{
    return intern_count(seen) < FUNCTIONS_MAX && intern_add_address(seen, entry);
}

/* Examines the functions whose address `caller` takes. Returns whether any is a new wrapper. */
static bool add_wrappers_in(struct search *search, const struct go_function *caller)
{
    const struct go_moduledata *module = &search->file->data;
    struct elf_section code = {caller->entry, MIN(caller->end - caller->entry, CALLER_BYTES_MAX)};
    struct go_function closure;
    struct go_wrapper wrapper;
    size_t count = 0;
    bool has_wrapper = false;

    code_each_reference (use, module->elf, code, CODE_TAKES_ADDRESS) {
        if (!go_pclntab_function_at(module, use.target, &closure) || closure.entry != use.target ||
            count++ >= CLOSURES_IN_FUNCTION_MAX || !is_new(&search->closures, closure.entry) ||
            !go_code_is_wrapper(module, &closure, &wrapper))
            continue;
        wrapper.entry += search->file->module->bias;

        int slot = slot_for(search->config, wrapper.entry);

        if (slot >= 0)
            search->config->wrappers[slot] = wrapper;
        has_wrapper |= slot >= 0;
    }
    return has_wrapper;
}

/* Examines the callers of `spawners`, and replaces those with the callers that have wrappers. */
static void search_callers(struct search *search, struct intern *spawners)
{
    const struct go_moduledata *module = &search->file->data;
    bool may_be_spawner[FILTER_SIZE] = {0};
    struct intern next = {0};
    struct go_function caller;
    size_t count = 0;

    /* A filter before the hash table. Functions are aligned to 16 bytes or more. */
    for (uint32_t i = 0; i < intern_count(spawners); i++)
        may_be_spawner[*(const uint64_t *)intern_bytes(spawners, i) / 16 % FILTER_SIZE] = true;
    vec_each (call, &search->calls) {
        if (may_be_spawner[call->callee / 16 % FILTER_SIZE] && count++ < SPAWNER_CALLS_MAX &&
            intern_has_address(spawners, call->callee) &&
            go_pclntab_function_at(module, module->text.start + call->place, &caller) &&
            is_new(&search->callers, caller.entry) && add_wrappers_in(search, &caller))
            intern_add_address(&next, caller.entry - module->text.start);
    }
    intern_clear(spawners);
    *spawners = next;
}

static void add_function_table(const struct go_file *file, struct go_config *config)
{
    const struct go_moduledata *module = &file->data;

    for (struct go_text *text = config->texts; text < config->texts + GO_TEXTS_MAX; text++) {
        if (text->size)
            continue;
        *text = (struct go_text){
            .start = module->text.start + file->module->bias,
            .functions = module->functions + file->module->bias,
            .size = module->text.end - module->text.start,
            .function_count = module->function_count,
        };
        return;
    }
}

/* A go statement calls newproc. A function with a wrapper spawns too, so its callers are next. */
void go_wrappers_add(const struct go_file *file, struct go_config *config)
{
    struct elf_section text = {file->data.text.start, file->data.text.end - file->data.text.start};
    struct search search = {.file = file, .config = config};
    struct go_function newproc;
    struct intern spawners = {0};

    add_function_table(file, config);
    if (!go_pclntab_function_named(&file->data, "runtime.newproc", &newproc))
        return;
    code_each_reference (call, file->data.elf, text, CODE_CALLS) {
        if (call.target - text.address < text.size && search.calls.count < CALLS_MAX)
            *vec_push(&search.calls) =
                (struct call){call.place - text.address, call.target - text.address};
    }
    intern_add_address(&spawners, newproc.entry - text.address);
    for (int level = 0; level < GO_WRAPPERS_NESTED; level++)
        search_callers(&search, &spawners);
    intern_clear(&spawners);
    intern_clear(&search.callers);
    intern_clear(&search.closures);
    free(search.calls.items);
}

bool go_wrappers_page_in(const struct process *process, const struct go_config *config)
{
    const uint64_t page_size = getpagesize();
    uint8_t byte;

    for (const struct go_text *text = config->texts;
         text < config->texts + GO_TEXTS_MAX && text->size; text++) {
        uint64_t end = text->functions + (text->function_count + 1) * sizeof(uint32_t[2]);

        for (uint64_t page = text->functions & -page_size; page < end; page += page_size)
            if (!process_read(process, page, &byte, 1))
                return false;
    }
    return true;
}
