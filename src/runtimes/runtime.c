#include "runtimes/runtime.h"

#include <stdlib.h>

enum open_result runtime_open_as(const struct adapter *adapter, struct process *process,
                                 const struct module *module, const struct runtime_options *options,
                                 struct runtime **out, struct error *error)
{
    struct runtime *runtime = xcalloc(1, adapter->size);

    runtime->adapter = adapter;
    runtime->process = process;
    runtime->module = module;

    enum open_result result = adapter->open(runtime, options, error);
    *out = result == OPEN_DONE ? runtime : NULL;
    if (!*out)
        runtime_close(runtime);
    return result;
}

void runtime_close(struct runtime *runtime)
{
    if (!runtime)
        return;
    if (runtime->adapter->close)
        runtime->adapter->close(runtime);
    free(runtime->sites.items);
    free(runtime);
}

int runtime_add_module(struct runtime *runtime, const struct module *module, struct error *error)
{
    return runtime->adapter->add_module ? runtime->adapter->add_module(runtime, module, error) : 0;
}

bool runtime_refresh(struct runtime *runtime)
{
    return runtime->adapter->refresh && runtime->adapter->refresh(runtime);
}

void runtime_read_counters(struct runtime *runtime, bool is_last,
                           struct scheduler_counters *counters)
{
    if (runtime->adapter->read_counters)
        runtime->adapter->read_counters(runtime, is_last, counters);
}

bool runtime_read_gc(struct runtime *runtime, struct gc_counters *counters)
{
    return runtime->adapter->read_gc && runtime->adapter->read_gc(runtime, counters);
}

char *runtime_name_group(struct runtime *runtime, const struct group_key *key, char **location)
{
    if (key->address && runtime && runtime->adapter->name_group)
        return runtime->adapter->name_group(runtime, key, location);
    return !key->address && key->text[0] ? xasprintf("%.*s", GROUP_TEXT_MAX, key->text) : NULL;
}

bool runtime_name_worker(struct runtime *runtime, uint64_t thread_pointer, char *out, size_t size)
{
    return runtime->adapter->name_worker &&
           runtime->adapter->name_worker(runtime, thread_pointer, out, size);
}

bool runtime_read_phase(struct runtime *runtime, uint64_t id, uint64_t ref, enum phase *phase)
{
    return runtime->adapter->read_phase && runtime->adapter->read_phase(runtime, id, ref, phase);
}

int runtime_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    return runtime->adapter->list ? runtime->adapter->list(runtime, listing, error)
                                  : LISTING_UNAVAILABLE;
}

uint64_t runtime_survey(struct runtime *runtime, uint64_t first, size_t count, uint64_t *kinds)
{
    return runtime->adapter->survey ? runtime->adapter->survey(runtime, first, count, kinds) : 0;
}

struct unwind_result runtime_unwind(struct runtime *runtime, const struct captured_stack *stack,
                                    uint64_t *addresses, size_t capacity)
{
    if (runtime && runtime->adapter->unwind)
        return runtime->adapter->unwind(runtime, stack, addresses, capacity);
    return unwind(stack->unwinder, stack->thread.ip ? &stack->thread : &stack->resting, addresses,
                  capacity);
}

size_t runtime_locate(struct runtime *runtime, uint64_t address, struct code_location *frames,
                      size_t capacity)
{
    if (!runtime || !runtime->adapter->locate)
        return 0;
    return runtime->adapter->locate(runtime, address, frames, capacity);
}
