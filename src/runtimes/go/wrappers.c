#include "runtimes/go/wrappers.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtimes/go/code.h"

struct search {
    const struct go_file *file;
    struct go_config *config;
    go_addresses callers, closures; /* all that have been examined */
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

static bool add_if_wrapper(struct search *search, uint64_t entry)
{
    const struct go_moduledata *module = &search->file->data;
    struct go_function function;
    struct go_wrapper wrapper;

    if (!go_pclntab_function_at(module, entry, &function) ||
        !go_code_is_wrapper(module, &function, &wrapper))
        return false;
    wrapper.entry += search->file->module->bias;

    int slot = slot_for(search->config, wrapper.entry);

    if (slot >= 0)
        search->config->wrappers[slot] = wrapper;
    return slot >= 0;
}

/* Examines the closures of those that call `spawners`, and returns the callers that had wrappers.
 */
static go_addresses search_callers(struct search *search, const go_addresses *spawners)
{
    const struct go_moduledata *module = &search->file->data;
    size_t next = search->callers.count;
    go_addresses found = {0};

    go_code_find_callers(module, spawners, &search->callers);
    for (; next < search->callers.count; next++) {
        size_t closure = search->closures.count;
        struct go_function caller;
        bool has_wrapper = false;

        if (go_pclntab_function_at(module, search->callers.items[next], &caller))
            go_code_find_closures(module, &caller, &search->closures);
        for (; closure < search->closures.count; closure++)
            has_wrapper |= add_if_wrapper(search, search->closures.items[closure]);
        if (has_wrapper)
            *vec_push(&found) = caller.entry;
    }
    return found;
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

/* A go statement calls newproc. What is passed to a function with a wrapper may be one too. */
void go_wrappers_add(const struct go_file *file, struct go_config *config)
{
    struct search search = {.file = file, .config = config};
    struct go_function newproc;
    go_addresses spawners = {0};

    add_function_table(file, config);
    if (go_pclntab_function_named(&file->data, "runtime.newproc", &newproc))
        *vec_push(&spawners) = newproc.entry;
    for (int level = 0; level < GO_WRAPPERS_NESTED && spawners.count; level++) {
        go_addresses next = search_callers(&search, &spawners);

        free(spawners.items);
        spawners = next;
    }
    free(spawners.items);
    free(search.callers.items);
    free(search.closures.items);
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
