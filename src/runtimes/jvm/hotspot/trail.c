#include "runtimes/jvm/hotspot/trail.h"

#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/state.h"
#include "runtimes/jvm/hotspot/threads.h"

static uint64_t follow(const struct hotspot *vm, uint64_t slot, bool is_handle)
{
    return is_handle ? hotspot_handle(vm, slot) : hotspot_reference_at(vm, slot);
}

static uint64_t take_step(struct hotspot_trail *trail, uint64_t slot, bool is_handle)
{
    if (!slot)
        return 0;

    uint64_t object = follow(trail->vm, slot, is_handle);

    if (trail->length < HOTSPOT_TRAIL_MAX)
        trail->steps[trail->length] = (struct hotspot_step){slot, object, is_handle};
    trail->length++;
    return object;
}

uint64_t hotspot_trail_static(struct hotspot_trail *trail, uint64_t klass, const char *name)
{
    take_step(trail, hotspot_follow(trail->vm, klass, "Klass::_java_mirror"), true);
    return take_step(trail, hotspot_static_address(trail->vm, klass, name, "L"), false);
}

uint64_t hotspot_trail_thread(struct hotspot_trail *trail, uint64_t java_thread)
{
    return take_step(trail, hotspot_thread_handle(trail->vm, java_thread), true);
}

uint64_t hotspot_trail_field(struct hotspot_trail *trail, uint64_t object, int64_t offset)
{
    return object && offset >= 0 ? take_step(trail, object + offset, false) : 0;
}

uint64_t hotspot_trail_element(struct hotspot_trail *trail, const struct hotspot_array *array,
                               uint32_t index)
{
    return take_step(trail, hotspot_element_address(trail->vm, array, index), false);
}

bool hotspot_trail_string(struct hotspot_trail *trail, uint64_t string, char *out, size_t size)
{
    hotspot_trail_field(trail, string, trail->vm->string.value);
    return hotspot_string(trail->vm, string, out, size);
}

bool hotspot_trail_holds(const struct hotspot_trail *trail)
{
    if (hotspot_heap(trail->vm)->collector == JVM_MOVES_IN_PAUSES)
        return true;
    if (trail->length > HOTSPOT_TRAIL_MAX)
        return false;
    /* Towards the root: a slot is to be believed only if its object is found unmoved later. */
    for (size_t i = trail->length; i-- > 0;) {
        const struct hotspot_step *step = &trail->steps[i];

        if (follow(trail->vm, step->slot, step->is_handle) != step->object)
            return false;
    }
    return true;
}

bool hotspot_trail_retrace(struct hotspot_trail *trail, size_t length)
{
    bool holds = hotspot_trail_holds(trail);

    trail->length = length;
    return holds;
}
