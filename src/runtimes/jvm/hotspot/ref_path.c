#include "runtimes/jvm/hotspot/ref_path.h"

#include "runtimes/jvm/hotspot/classes.h"

static uint64_t follow(const struct hotspot *vm, uint64_t slot, bool is_handle)
{
    return is_handle ? hotspot_handle(vm, slot) : hotspot_reference_at(vm, slot);
}

static uint64_t take_step(struct hotspot_ref_path *path, uint64_t slot, bool is_handle)
{
    if (!slot)
        return 0;

    uint64_t object = follow(path->vm, slot, is_handle);

    if (path->length < HOTSPOT_REF_PATH_MAX)
        path->steps[path->length] = (struct hotspot_step){slot, object, is_handle};
    path->length++;
    return object;
}

uint64_t hotspot_ref_path_static(struct hotspot_ref_path *path, uint64_t klass, const char *name)
{
    take_step(path, hotspot_follow(path->vm, klass, "Klass::_java_mirror"), true);
    return take_step(path, hotspot_static_address(path->vm, klass, name, "L"), false);
}

uint64_t hotspot_ref_path_thread(struct hotspot_ref_path *path, uint64_t java_thread)
{
    return take_step(path, hotspot_follow(path->vm, java_thread, "JavaThread::_threadObj"), true);
}

uint64_t hotspot_ref_path_field(struct hotspot_ref_path *path, uint64_t object, int64_t offset)
{
    return object && offset >= 0 ? take_step(path, object + offset, false) : 0;
}

uint64_t hotspot_ref_path_element(struct hotspot_ref_path *path, const struct hotspot_array *array,
                                  uint32_t index)
{
    return take_step(path, hotspot_element_address(path->vm, array, index), false);
}

bool hotspot_ref_path_string(struct hotspot_ref_path *path, uint64_t string, char *out, size_t size)
{
    hotspot_ref_path_field(path, string, path->vm->string.value);
    return hotspot_string(path->vm, string, out, size);
}

bool hotspot_ref_path_is_valid(const struct hotspot_ref_path *path)
{
    if (path->vm->heap.collector == JVM_MOVES_IN_PAUSES)
        return true;
    if (path->length > HOTSPOT_REF_PATH_MAX)
        return false;
    /* From the leaf to the root: a slot is valid only if the object that holds it is found unmoved
     * afterwards. */
    for (size_t i = path->length; i-- > 0;) {
        const struct hotspot_step *step = &path->steps[i];

        if (follow(path->vm, step->slot, step->is_handle) != step->object)
            return false;
    }
    return true;
}

bool hotspot_ref_path_rewind(struct hotspot_ref_path *path, size_t length)
{
    bool holds = hotspot_ref_path_is_valid(path);

    path->length = length;
    return holds;
}
