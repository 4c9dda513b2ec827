#include "runtimes/jvm/hotspot/ref_path.h"

#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/threads.h"

static uint64_t follow(const struct hotspot *vm, uint64_t slot, bool is_handle)
{
    return is_handle ? hotspot_handle(vm, slot) : hotspot_reference_at(vm, slot);
}

static uint64_t take_step(struct hotspot_ref_path *ref_path, uint64_t slot, bool is_handle)
{
    if (!slot)
        return 0;

    uint64_t object = follow(ref_path->vm, slot, is_handle);

    if (ref_path->length < HOTSPOT_REF_PATH_MAX)
        ref_path->steps[ref_path->length] = (struct hotspot_step){slot, object, is_handle};
    ref_path->length++;
    return object;
}

uint64_t hotspot_ref_path_static(struct hotspot_ref_path *ref_path, uint64_t klass,
                                 const char *name)
{
    take_step(ref_path, hotspot_follow(ref_path->vm, klass, "Klass::_java_mirror"), true);
    return take_step(ref_path, hotspot_static_address(ref_path->vm, klass, name, "L"), false);
}

uint64_t hotspot_ref_path_thread(struct hotspot_ref_path *ref_path, uint64_t java_thread)
{
    return take_step(ref_path, hotspot_thread_handle(ref_path->vm, java_thread), true);
}

uint64_t hotspot_ref_path_field(struct hotspot_ref_path *ref_path, uint64_t object, int64_t offset)
{
    return object && offset >= 0 ? take_step(ref_path, object + offset, false) : 0;
}

uint64_t hotspot_ref_path_element(struct hotspot_ref_path *ref_path,
                                  const struct hotspot_array *array, uint32_t index)
{
    return take_step(ref_path, hotspot_element_address(ref_path->vm, array, index), false);
}

bool hotspot_ref_path_string(struct hotspot_ref_path *ref_path, uint64_t string, char *out,
                             size_t size)
{
    hotspot_ref_path_field(ref_path, string, ref_path->vm->string.value);
    return hotspot_string(ref_path->vm, string, out, size);
}

bool hotspot_ref_path_is_valid(const struct hotspot_ref_path *ref_path)
{
    if (ref_path->vm->heap.collector == JVM_MOVES_IN_PAUSES)
        return true;
    if (ref_path->length > HOTSPOT_REF_PATH_MAX)
        return false;
    /* From the leaf to the root: a slot is valid only if the object that holds it is found unmoved
     * afterwards. */
    for (size_t i = ref_path->length; i-- > 0;) {
        const struct hotspot_step *step = &ref_path->steps[i];

        if (follow(ref_path->vm, step->slot, step->is_handle) != step->object)
            return false;
    }
    return true;
}

bool hotspot_ref_path_rewind(struct hotspot_ref_path *ref_path, size_t length)
{
    bool holds = hotspot_ref_path_is_valid(ref_path);

    ref_path->length = length;
    return holds;
}
