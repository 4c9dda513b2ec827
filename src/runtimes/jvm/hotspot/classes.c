#include "runtimes/jvm/hotspot/classes.h"

#include <string.h>

#include "runtimes/jvm/hotspot/fields.h"
#include "runtimes/jvm/hotspot/heap.h"

#define MAX_STEPS 500000 /* loaders and classes together */
#define MAX_ANCESTORS 64
#define MAX_FIELD_BYTES (1 << 20)
#define MAX_FIELDS 65535 /* of a class and its ancestors together */

bool hotspot_class_name(const struct hotspot *vm, uint64_t klass, char *out, size_t size)
{
    return hotspot_symbol(vm, hotspot_follow(vm, klass, "Klass::_name"), out, size);
}

void hotspot_tidy_name(char *name)
{
    char *address = strstr(name, "+0x");

    if (address)
        *address = '\0';
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
}

/* Brent's cycle detection, which finds a cycle within three times the list's length. */
struct cycle_check {
    uint64_t marked;
    size_t steps;
};

static bool is_new(struct cycle_check *cycle_check, uint64_t item, size_t *steps)
{
    if (!item || item == cycle_check->marked || ++*steps > MAX_STEPS)
        return false;
    cycle_check->steps++;
    if (!(cycle_check->steps & (cycle_check->steps - 1)))
        cycle_check->marked = item;
    return true;
}

/* While a class is redefined its loader also lists a scratch copy, which is never linked into the
 * hierarchy: it stays in the state "allocated". */
static bool is_loaded(const struct hotspot *vm, uint64_t klass)
{
    int64_t loaded;
    uint8_t state;

    return hotspot_constant(vm, "InstanceKlass::loaded", &loaded) &&
           hotspot_member(vm, klass, "InstanceKlass::_init_state", &state, sizeof state) &&
           state >= loaded && hotspot_follow(vm, klass, "Klass::_java_mirror");
}

static uint64_t find_in_loader(const struct hotspot *vm, uint64_t loader, const char *wanted,
                               size_t *steps)
{
    char name[HOTSPOT_NAME_BYTES];
    struct cycle_check cycle_check = {0};

    for (uint64_t klass = hotspot_follow(vm, loader, "ClassLoaderData::_klasses");
         is_new(&cycle_check, klass, steps); klass = hotspot_follow(vm, klass, "Klass::_next_link"))
        if (hotspot_class_name(vm, klass, name, sizeof name) && strcmp(name, wanted) == 0 &&
            (name[0] == '[' || is_loaded(vm, klass)))
            return klass;
    return 0;
}

uint64_t hotspot_find_class(const struct hotspot *vm, const char *name)
{
    uint64_t loader = hotspot_pointer(vm, hotspot_address(vm, "ClassLoaderDataGraph::_head"));
    uint64_t found = 0;
    struct cycle_check cycle_check = {0};
    size_t steps = 0;

    while (is_new(&cycle_check, loader, &steps) &&
           !(found = find_in_loader(vm, loader, name, &steps)))
        loader = hotspot_follow(vm, loader, "ClassLoaderData::_next");
    return found;
}

uint64_t hotspot_find_class_beside(const struct hotspot *vm, uint64_t neighbour, const char *name)
{
    return find_in_loader(vm, hotspot_follow(vm, neighbour, "Klass::_class_loader_data"), name,
                          &(size_t){0});
}

uint64_t hotspot_superclass(const struct hotspot *vm, uint64_t klass)
{
    return hotspot_follow(vm, klass, "Klass::_super");
}

bool hotspot_class_extends(const struct hotspot *vm, uint64_t klass, uint64_t ancestor)
{
    for (int i = 0; klass && i < MAX_ANCESTORS; i++, klass = hotspot_superclass(vm, klass))
        if (klass == ancestor)
            return true;
    return false;
}

bool hotspot_pool_text(const struct hotspot *vm, uint64_t pool, uint32_t index,
                       char out[HOTSPOT_NAME_BYTES])
{
    int64_t header = hotspot_size(vm, "ConstantPool");
    uint32_t length;

    if (!pool || header < 0 || !index ||
        !hotspot_member(vm, pool, "ConstantPool::_length", &length, sizeof length) ||
        index >= length)
        return false;

    uint64_t symbol = hotspot_pointer(vm, pool + header + index * sizeof symbol);
    return hotspot_symbol(vm, symbol, out, HOTSPOT_NAME_BYTES);
}

/* The field flags that each add a number to the stream. JDK 28 renumbers them, and adds two. */
static uint32_t extra_flags(const struct hotspot *vm)
{
    static const struct {
        const char *name;
        int64_t usual_bit;
    } flags[] = {
        {"FieldInfo::FieldFlags::_ff_initialized", 0},  {"FieldInfo::FieldFlags::_ff_generic", 2},
        {"FieldInfo::FieldFlags::_ff_contended", 4},    {"FieldInfo::FieldFlags::_ff_flat", -1},
        {"FieldInfo::FieldFlags::_ff_null_marker", -1},
    };
    uint32_t mask = 0;

    for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
        int64_t bit;

        if (!hotspot_constant(vm, flags[i].name, &bit))
            bit = flags[i].usual_bit;
        mask |= bit >= 0 && bit < 32 ? 1U << bit : 0;
    }
    return mask;
}

static hotspot_fields read_fields(const struct hotspot *vm, uint64_t klass)
{
    bool is_stream = hotspot_offset(vm, "InstanceKlass::_fieldinfo_stream") >= 0;
    uint64_t array = hotspot_follow(
        vm, klass, is_stream ? "InstanceKlass::_fieldinfo_stream" : "InstanceKlass::_fields");
    uint16_t java_count = 0;
    uint32_t length;

    if (!array || !hotspot_member(vm, array, "Array<int>::_length", &length, sizeof length) ||
        length > MAX_FIELD_BYTES)
        return (hotspot_fields){0};

    size_t size = is_stream ? length : length * sizeof(uint16_t);
    AUTO_FREE uint8_t *bytes = xcalloc(size + 1, 1);
    if (is_stream && hotspot_member(vm, array, "Array<u1>::_data", bytes, size))
        return hotspot_fields_from_stream(bytes, size, extra_flags(vm));
    if (!is_stream && hotspot_member(vm, array, "Array<u2>::_data", bytes, size) &&
        hotspot_member(vm, klass, "InstanceKlass::_java_fields_count", &java_count, 2))
        return hotspot_fields_from_slots(bytes, size, java_count);
    return (hotspot_fields){0};
}

static int64_t declared_offset(const struct hotspot *vm, uint64_t klass, const char *name,
                               const char *type, bool is_static, size_t *seen)
{
    uint64_t pool = hotspot_follow(vm, klass, "InstanceKlass::_constants");
    AUTO_FREE hotspot_fields fields = read_fields(vm, klass);
    char text[HOTSPOT_NAME_BYTES];

    vec_each (field, &fields) {
        if (++*seen > MAX_FIELDS)
            break;
        if (field->is_static == is_static && hotspot_pool_text(vm, pool, field->name, text) &&
            strcmp(text, name) == 0 && hotspot_pool_text(vm, pool, field->type, text) &&
            strncmp(text, type, strlen(type)) == 0)
            return field->offset;
    }
    return -1;
}

int64_t hotspot_field_offset(const struct hotspot *vm, uint64_t klass, const char *name,
                             const char *type)
{
    int64_t offset = -1;
    size_t seen = 0;

    for (int i = 0; klass && offset < 0 && i < MAX_ANCESTORS && seen < MAX_FIELDS; i++) {
        offset = declared_offset(vm, klass, name, type, false, &seen);
        klass = hotspot_superclass(vm, klass);
    }
    return offset;
}

uint64_t hotspot_static_address(const struct hotspot *vm, uint64_t klass, const char *name,
                                const char *type)
{
    int64_t offset = declared_offset(vm, klass, name, type, true, &(size_t){0});
    uint64_t mirror = hotspot_handle(vm, hotspot_follow(vm, klass, "Klass::_java_mirror"));

    return offset >= 0 && mirror ? mirror + offset : 0;
}

bool hotspot_static_value(const struct hotspot *vm, uint64_t klass, const char *name,
                          const char *type, void *out, size_t size)
{
    return hotspot_value(vm, hotspot_static_address(vm, klass, name, type), 0, out, size);
}

bool hotspot_has_static(const struct hotspot *vm, uint64_t klass, const char *name,
                        const char *type)
{
    return declared_offset(vm, klass, name, type, true, &(size_t){0}) >= 0;
}
