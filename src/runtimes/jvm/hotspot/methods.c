#include "runtimes/jvm/hotspot/methods.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/intern.h"
#include "runtimes/jvm/hotspot/classes.h"
#include "target/elf/address.h"

#define MAX_STRINGS_BYTES (32 << 20)
#define MAX_LINES_BYTES 8192
#define MAX_METHODS 65535
#define HAS_LINE_TABLE 1 /* in ConstMethod::_flags */
#define LONG_STEP 0xff

static void empty(struct hotspot_method *method)
{
    free((void *)method->lines.bytes);
    *method = (struct hotspot_method){0};
}

void hotspot_methods_forget(struct hotspot_methods *methods)
{
    for (size_t i = 0; i < ARRAY_SIZE(methods->cache); i++)
        if (methods->cache[i].address)
            empty(&methods->cache[i]);
}

void hotspot_methods_close(struct hotspot_methods *methods)
{
    hotspot_methods_forget(methods);
    intern_clear(&methods->strings);
}

const char *hotspot_methods_keep(struct hotspot_methods *methods, const char *text)
{
    uint32_t id;

    if (methods->strings.memory_bytes < MAX_STRINGS_BYTES)
        id = intern_add(&methods->strings, text, strlen(text));
    else if (!intern_find(&methods->strings, text, strlen(text), &id))
        return NULL;
    return intern_bytes(&methods->strings, id);
}

/* CompressedLineNumberReadStream. */
int hotspot_method_line(const struct hotspot_method *method, int64_t wanted)
{
    struct hotspot_stream lines = method->lines;
    int64_t index = 0, line = 0, best_index = -1, best_line = 0;

    for (uint8_t step; (step = hotspot_stream_byte(&lines));) {
        index += step == LONG_STEP ? hotspot_stream_signed(&lines) : step >> 3;
        line += step == LONG_STEP ? hotspot_stream_signed(&lines) : step & 7;
        if (index <= wanted && index >= best_index && best_index != wanted) {
            best_index = index;
            best_line = line;
        }
    }
    return lines.has_failed || best_line < 0 || best_line > UINT16_MAX ? 0 : (int)best_line;
}

/* The line table follows the bytecodes, which follow the ConstMethod. */
static void read_lines(const struct hotspot *vm, uint64_t constant, struct hotspot_method *method)
{
    uint64_t start = method->bytecodes + method->bytecode_count;
    uint32_t words;
    uint8_t flags;

    if (!(hotspot_member(vm, constant, "ConstMethod::_flags._flags", &flags, 1) ||
          hotspot_member(vm, constant, "ConstMethod::_flags", &flags, 1)) ||
        !(flags & HAS_LINE_TABLE) ||
        !hotspot_member(vm, constant, "ConstMethod::_constMethod_size", &words, sizeof words) ||
        constant + 8ULL * words <= start)
        return;

    size_t size = MIN(constant + 8ULL * words - start, MAX_LINES_BYTES);
    uint8_t *bytes = xcalloc(size, 1);
    method->lines =
        hotspot_stream_of(bytes, hotspot_read(vm, start, bytes, size) ? size : 0, vm->major);
}

static bool read_pool_text(const struct hotspot *vm, uint64_t pool, uint64_t owner,
                           const char *index_member, char text[HOTSPOT_NAME_BYTES])
{
    uint16_t index;

    return hotspot_member(vm, owner, index_member, &index, sizeof index) &&
           hotspot_pool_text(vm, pool, index, text);
}

static bool read_method(struct hotspot_methods *methods, uint64_t address,
                        struct hotspot_method *method)
{
    const struct hotspot *vm = methods->vm;
    uint64_t constant = hotspot_follow(vm, address, "Method::_constMethod");
    uint64_t pool = hotspot_follow(vm, constant, "ConstMethod::_constants");
    char owner[HOTSPOT_NAME_BYTES], text[HOTSPOT_NAME_BYTES], name[2 * HOTSPOT_NAME_BYTES];
    uint16_t count;

    if (!hotspot_class_name(vm, hotspot_follow(vm, pool, "ConstantPool::_pool_holder"), owner,
                            sizeof owner) ||
        !read_pool_text(vm, pool, constant, "ConstMethod::_name_index", text) ||
        !hotspot_member(vm, constant, "ConstMethod::_code_size", &count, sizeof count))
        return false;

    hotspot_tidy_name(owner);
    snprintf(name, sizeof name, "%s.%s", owner, text);
    method->name = hotspot_methods_keep(methods, name);
    if (read_pool_text(vm, pool, pool, "ConstantPool::_source_file_name_index", text))
        method->file = hotspot_methods_keep(methods, text);
    method->bytecodes = constant + hotspot_size(vm, "ConstMethod");
    method->bytecode_count = count;
    read_lines(vm, constant, method);
    return method->name;
}

const struct hotspot_method *hotspot_methods_find(struct hotspot_methods *methods, uint64_t address)
{
    struct hotspot_method *slot =
        &methods->cache[address_slot(address, HOTSPOT_METHODS_CACHE_BITS)];

    if (!address || address % 8)
        return NULL;
    if (slot->address != address) {
        empty(slot);
        slot->address = address;
        if (!read_method(methods, address, slot))
            empty(slot);
    }
    return slot->address ? slot : NULL;
}

void hotspot_class_methods(const struct hotspot *vm, uint64_t klass, hotspot_method_list *list)
{
    uint64_t array = hotspot_follow(vm, klass, "InstanceKlass::_methods");
    uint64_t items = array + hotspot_offset(vm, "Array<Method*>::_data");
    uint32_t count;

    if (!array || !hotspot_member(vm, array, "Array<int>::_length", &count, sizeof count) ||
        count > MAX_METHODS)
        return;
    for (uint64_t i = 0; i < count; i++)
        *vec_push(list) = hotspot_pointer(vm, items + i * sizeof(uint64_t));
}

/* Counts the class's methods of that name whose descriptor starts so, and gives one of them. */
static size_t find_methods(const struct hotspot *vm, uint64_t klass, const char *name,
                           const char *descriptor, uint64_t *found)
{
    uint64_t pool = hotspot_follow(vm, klass, "InstanceKlass::_constants");
    AUTO_FREE hotspot_method_list list = {0};
    char text[HOTSPOT_NAME_BYTES];
    size_t count = 0;

    hotspot_class_methods(vm, klass, &list);
    vec_each (method, &list) {
        uint64_t constant = hotspot_follow(vm, *method, "Method::_constMethod");

        if (!constant || !read_pool_text(vm, pool, constant, "ConstMethod::_name_index", text) ||
            strcmp(text, name) != 0)
            continue;
        if (*descriptor &&
            (!read_pool_text(vm, pool, constant, "ConstMethod::_signature_index", text) ||
             strncmp(text, descriptor, strlen(descriptor)) != 0))
            continue;
        *found = *method;
        count++;
    }
    return count;
}

bool hotspot_has_method(const struct hotspot *vm, uint64_t klass, const char *name,
                        const char *descriptor)
{
    return find_methods(vm, klass, name, descriptor, &(uint64_t){0}) > 0;
}

char *hotspot_method_location(const struct hotspot *vm, uint64_t klass, const char *name)
{
    AUTO_FREE struct hotspot_methods *methods = xcalloc(1, sizeof *methods);
    uint64_t address;

    if (find_methods(vm, klass, name, "", &address) != 1)
        return NULL;
    methods->vm = vm;

    const struct hotspot_method *method = hotspot_methods_find(methods, address);
    int line = method && method->file ? hotspot_method_line(method, 0) : 0;
    char *location = line ? xasprintf("%s:%d", method->file, line) : NULL;

    hotspot_methods_close(methods);
    return location;
}
