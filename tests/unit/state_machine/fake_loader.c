/* The loader, as far as the reader needs it, over the fake kernel's maps. */
#include <stdlib.h>

#include "capture/kernel/targets.h"
#include "fake_kernel.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static struct loader fake_loader;

struct loader *fake_get_loader(void)
{
    return &fake_loader;
}

struct table *fake_table(enum table_id id)
{
    return &fake_loader.tables[id];
}

void fake_set_globals(struct globals *globals)
{
    fake_loader.globals = globals;
}

uint64_t objects_misses(const struct objects *objects)
{
    return 0;
}

void fiber_table_forget(struct fiber_table *table, const struct target *target, uint64_t id)
{
    fake_forget_fiber(id);
}

/* Only a module that is unloaded leads here. */
void loader_forget_group(struct loader *loader, const struct target *target,
                         const struct group_key *key)
{
    abort();
}
