#include "runtimes/jvm/hotspot/redefinition.h"

#include <stdlib.h>

#include "base/compare.h"
#include "runtimes/jvm/hotspot/methods.h"
#include "runtimes/jvm/hotspot/scopes.h"

#define ARE_RECORDED "_ZN11JvmtiExport30_all_dependencies_are_recordedE"
#define MAX_METADATA 1024

struct scan {
    const struct hotspot *vm;
    hotspot_method_list redefined; /* sorted */
    struct redefinition_loss loss;
};

bool hotspot_redefinition_is_total(const struct hotspot *vm, const struct process *process)
{
    /* The tables list only whether dependencies are recorded now, as they are after a late agent.
     */
    uint64_t address = hotspot_elf_symbol(process, ARE_RECORDED)
                           ?: hotspot_address(vm, "JvmtiExport::_can_hotswap_or_post_breakpoint");
    uint8_t are_recorded;

    return hotspot_read(vm, address, &are_recorded, sizeof are_recorded) && !are_recorded;
}

/* As nmethod::has_evol_metadata, less the few Methods that only a call's stub refers to. */
static bool uses_redefined(const struct scan *scan, const struct blob *blob)
{
    uint64_t used[1 + MAX_METADATA] = {blob->method};
    size_t count = 1 + hotspot_metadata_read(scan->vm, blob, used + 1, MAX_METADATA);

    for (size_t i = 0; i < count && scan->redefined.count; i++)
        if (bsearch(&used[i], scan->redefined.items, scan->redefined.count, sizeof *used,
                    compare_address))
            return true;
    return false;
}

static bool count_method(const struct blob *blob, void *context)
{
    struct scan *scan = context;
    struct redefinition_loss *loss = &scan->loss;

    if (blob->kind != BLOB_METHOD || blob->is_discarded)
        return true;
    loss->of_methods++;
    if (loss->is_total || uses_redefined(scan, blob)) {
        loss->methods++;
        *(blob->is_optimized ? &loss->optimized_bytes : &loss->quick_bytes) += blob->code_bytes;
    }
    return true;
}

struct redefinition_loss hotspot_redefinition_loss(const struct hotspot *vm,
                                                   const struct process *process,
                                                   const uint64_t *classes, size_t count)
{
    struct scan scan = {.vm = vm, .loss.is_total = hotspot_redefinition_is_total(vm, process)};
    AUTO_FREE struct code_cache *cache = code_cache_open(vm, 0);

    for (size_t i = 0; i < count; i++)
        hotspot_class_methods(vm, classes[i], &scan.redefined);
    vec_sort(&scan.redefined, compare_address);
    if (cache)
        code_cache_each_blob(cache, count_method, &scan);
    free(scan.redefined.items);
    return scan.loss;
}
