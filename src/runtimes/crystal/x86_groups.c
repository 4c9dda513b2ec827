#include "runtimes/crystal/groups.h"

#include <fnmatch.h>

#include "runtimes/crystal/x86_flow.h"

#define CLOSURE_BYTES_MAX 1024

/* Their lines change with each release, and "server.cr" is many a program's own file too. */
static const struct {
    const char *symbol, *method; /* a pattern, and what the block calls */
    const char *name;
} known[] = {
    {"*@/*/http/server.cr:*", "handle_client", "HTTP::Server#handle_client"},
    {"*@/*/http/server.cr:*", "accept?", "HTTP::Server#listen"},
    {"*@/*/log/dispatch.cr:*", "write_logs", "Log::AsyncDispatcher#write_logs"},
    {"*@/*/process.cr:*", "copy_io", "Process#copy_io"},
};

static bool calls_method(struct crystal_code *program, struct crystal_names *names,
                         const x86_code *block, const char *method)
{
    uint64_t bias = program->module->bias;

    vec_each (at, block) {
        if (x86_callee(block, at) && (crystal_names_is_in(names, at->address + bias, method) ||
                                      crystal_names_is_in(names, at->first.value + bias, method)))
            return true;
    }
    return false;
}

/* A block's argument is its closure. */
static bool calls_closure(struct crystal_code *program, const x86_code *block, uint32_t *offset)
{
    X86_FLOW flow = crystal_flow_of(program, block, 0, NULL);
    struct x86_value place;

    vec_each (fact, &flow.facts) {
        if (fact->action != X86_FACT_CALL)
            continue;
        if (!x86_flow_source(&flow, fact->place.base, &place) || place.base != X86_BASE_ARGUMENT)
            return false;
        *offset = place.offset;
        return (uint64_t)place.offset < CLOSURE_BYTES_MAX;
    }
    return false;
}

/* NULL unless the block's symbol matches. */
static const x86_code *block_like(struct crystal_code *program, struct crystal_names *names,
                                  uint64_t start, const char *pattern)
{
    const struct symbol *symbol = crystal_names_find(names, start + program->module->bias);

    return fnmatch(pattern, symbol->frames[symbol->frame_count - 1].function, 0) == 0
               ? crystal_code_function(program, start)
               : NULL;
}

crystal_known_blocks crystal_groups_find(struct crystal_code *program, struct crystal_names *names,
                                         struct crystal_config *config)
{
    AUTO_FREE crystal_addresses starts = crystal_code_matching(program, "~proc*Proc(Nil)*");
    crystal_known_blocks found = {0};
    size_t wrappers = 0;

    vec_each (start, &starts) {
        const x86_code *block = block_like(program, names, *start, "*@*/wait_group.cr:*");
        struct crystal_wrapper wrapper = {.block = *start + config->bias};

        if (block && wrappers < CRYSTAL_WRAPPERS_MAX &&
            calls_closure(program, block, &wrapper.closure_block))
            config->wrappers[wrappers++] = wrapper;
        for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
            block = block_like(program, names, *start, known[i].symbol);
            if (block && calls_method(program, names, block, known[i].method))
                *vec_push(&found) = (struct crystal_known_block){wrapper.block, known[i].name};
        }
    }
    return found;
}
