#include "runtimes/dart/layout.h"

#include <string.h>

#include "runtimes/dart/x86_code.h"

#define RELOCATION_BYTES_MAX (64 << 20)
/* A header keeps the class id from this bit up; the mask in Dart_IsStringLatin1 must agree. */
#define CLASS_SHIFT 12

static bool loads_from_thread(const struct x86_instruction *at, const struct dart_config *config)
{
    return dart_is_thread_local(dart_load_base(at), config->tls_offset);
}

static bool loads_from_isolate(const struct x86_instruction *at, const struct dart_config *config)
{
    const struct x86_instruction *base = dart_load_base(at);

    return loads_from_thread(base, config) && base->second.value == config->thread_isolate;
}

/* Dart_CurrentIsolate returns Thread::Current()->isolate(). */
static bool find_current(const struct elf_file *file, struct dart_config *config)
{
    X86_CODE function = dart_function_named(file, "Dart_CurrentIsolate");

    vec_each (at, &function) {
        const struct x86_instruction *base = dart_load_base(at);

        if (base && dart_is_thread_local(base, base->second.value)) {
            config->tls_offset = (int32_t)base->second.value;
            config->thread_isolate = at->second.value;
            return true;
        }
    }
    return false;
}

/* The one field of the current isolate, `except` aside, that an export reads; otherwise 0. */
static uint32_t isolate_field(const struct elf_file *file, const char *name, uint32_t except,
                              const struct dart_config *config)
{
    X86_CODE function = dart_function_named(file, name);
    bool has_exception = !except;
    uint32_t found = 0;

    vec_each (at, &function) {
        if (!loads_from_isolate(at, config))
            continue;
        if (at->second.value == except)
            has_exception = true;
        else if (found && found != at->second.value)
            return 0;
        else
            found = at->second.value;
    }
    return has_exception ? found : 0;
}

/* Dart_EnterIsolate first makes sure that no other thread has the isolate, and names it if so. */
static bool find_scheduled_thread(const struct elf_file *file, struct dart_config *config)
{
    X86_CODE function = dart_function_named(file, "Dart_EnterIsolate");

    vec_each (at, &function) {
        if (dart_load_base(at) != X86_FIRST_ARGUMENT)
            continue;
        if (!config->isolate_thread)
            config->isolate_thread = at->second.value;
        else if (at->second.value == config->isolate_name)
            return true;
    }
    return false;
}

uint64_t dart_layout_enter_isolate(const struct elf_file *file, const struct dart_config *config)
{
    X86_CODE export = dart_function_named(file, "Dart_EnterIsolate");

    vec_each (call, &export) {
        if (x86_origin(call, X86_DI) != X86_FIRST_ARGUMENT)
            continue;

        X86_CODE callee = dart_function_at(file, x86_callee(&export, call));
        vec_each (at, &callee) {
            if (dart_store_base(at) == X86_FIRST_ARGUMENT &&
                at->first.value == config->isolate_thread)
                return callee.items->address;
        }
    }
    return 0;
}

/* Thread::AddActiveThread(group, isolate, ...) stores the isolate in two fields of a new Thread. */
static uint32_t owner_field(const x86_code *function, const struct dart_config *config)
{
    const struct x86_instruction *thread = NULL;

    vec_each (at, function) {
        const struct x86_instruction *base = dart_store_base(at);

        if (!base || x86_origin(at, at->second.reg) != X86_SECOND_ARGUMENT)
            continue;
        if (at->first.value == config->thread_isolate)
            thread = base;
        else if (base == thread)
            return at->first.value;
    }
    return 0;
}

static bool find_owner(const struct elf_file *file, struct dart_config *config)
{
    X86_CODE enter = dart_function_at(file, dart_layout_enter_isolate(file, config));

    vec_each (call, &enter) {
        if (config->thread_owner || x86_origin(call, X86_SI) != X86_FIRST_ARGUMENT)
            continue;

        X86_CODE callee = dart_function_at(file, x86_callee(&enter, call));
        config->thread_owner = owner_field(&callee, config);
    }
    return config->thread_owner != 0;
}

int dart_layout_find(const struct elf_file *file, struct dart_config *config, struct error *error)
{
    const char *unknown = NULL;

    if (!find_current(file, config))
        unknown = "Dart_CurrentIsolate";
    else if (!(config->isolate_port = isolate_field(file, "Dart_GetMainPortId", 0, config)))
        unknown = "Dart_GetMainPortId";
    else if (!(config->isolate_name =
                   isolate_field(file, "Dart_DebugNameToCString", config->isolate_port, config)))
        unknown = "Dart_DebugNameToCString";
    else if (!find_scheduled_thread(file, config))
        unknown = "Dart_EnterIsolate";
    else if (!find_owner(file, config))
        unknown = "Thread::EnterIsolate";
    return unknown ? fail(error, STATUS_NO_RUNTIME, "its %s is missing or unfamiliar", unknown) : 0;
}

static bool has_thread_load(const x86_code *function, uint32_t offset,
                            const struct dart_config *config)
{
    vec_each (at, function) {
        if (loads_from_thread(at, config) && at->second.value == offset)
            return true;
    }
    return false;
}

/* Of the setter's callees, only MakeActive starts by loading a field that the getter loads too. */
static uint64_t find_make_active(const struct elf_file *file, struct dart_config *config)
{
    X86_CODE setter = dart_function_named(file, "Dart_SetCurrentUserTag");
    X86_CODE getter = dart_function_named(file, "Dart_GetCurrentUserTag");
    uint64_t found = 0;

    vec_each (call, &setter) {
        uint64_t address = x86_callee(&setter, call);
        X86_CODE callee = dart_function_at(file, address == found ? 0 : address);

        vec_each (at, &callee) {
            if (at->operation >= X86_CALL)
                break;
            if (!loads_from_thread(at, config) ||
                !has_thread_load(&getter, at->second.value, config))
                continue;
            if (found)
                return 0;
            found = address;
            config->thread_tag = at->second.value;
            break;
        }
    }
    return found;
}

static bool loads_from_object(const struct x86_instruction *at)
{
    return dart_load_base(at) && at->second.value > 0 && at->second.value & DART_HEAP_TAG;
}

/* An instruction such as `cmp` or `and` with a constant, on a register that `source` filled. */
static bool applies_constant(const struct x86_instruction *at, const struct x86_instruction *source)
{
    return at->operation == X86_OTHER && at->first.kind == X86_OPERAND_REGISTER &&
           at->second.kind == X86_OPERAND_CONSTANT && source &&
           x86_origin(at, at->first.reg) == source;
}

/* Dart_GetUserTagLabel asks a handle for its class, and then reads handle->ptr_->label_. */
static bool find_label(const struct elf_file *file, struct dart_config *config)
{
    X86_CODE function = dart_function_named(file, "Dart_GetUserTagLabel");
    const struct x86_instruction *virtual_call = NULL;

    vec_each (at, &function) {
        if (at->operation == X86_CALL && at->first.kind == X86_OPERAND_FIELD)
            virtual_call = at;
        if (!config->tag_class && !at->written && applies_constant(at, virtual_call))
            config->tag_class = at->second.value << CLASS_SHIFT;
        if (!loads_from_object(at))
            continue;

        const struct x86_instruction *object = dart_load_base(at);
        config->tag_label = at->second.value;
        config->handle_object = object->second.value;
        return config->tag_class && object->second.kind == X86_OPERAND_FIELD;
    }
    return false;
}

/* Dart_IsStringLatin1 masks the header and compares it. The class of wide strings is the next. */
static bool find_string_classes(const struct elf_file *file, struct dart_config *config)
{
    X86_CODE function = dart_function_named(file, "Dart_IsStringLatin1");
    const struct x86_instruction *header = NULL, *masked = NULL;

    vec_each (at, &function) {
        if (at->operation == X86_MOVE && at->second.kind == X86_OPERAND_FIELD &&
            at->second.value == -DART_HEAP_TAG) {
            header = at;
        } else if (at->written && applies_constant(at, header)) {
            masked = at;
        } else if (applies_constant(at, masked)) {
            config->class_mask = masked->second.value;
            config->latin1_class = at->second.value;
            config->utf16_class = config->latin1_class + (1 << CLASS_SHIFT);
            return config->class_mask == UINT32_MAX << CLASS_SHIFT;
        }
    }
    return false;
}

/* Dart_StringToUTF16 reads the length, and then each character of either kind of string. */
static bool find_string_fields(const struct elf_file *file, struct dart_config *config)
{
    X86_CODE function = dart_function_named(file, "Dart_StringToUTF16");
    int64_t data[3] = {0}; /* by the size of a character */

    vec_each (at, &function) {
        if (!config->string_length && loads_from_object(at))
            config->string_length = at->second.value;
        if (at->second.kind == X86_OPERAND_ELEMENT && at->second.size < ARRAY_SIZE(data))
            data[at->second.size] = at->second.value;
    }
    config->string_data = data[1];
    return config->string_length && data[1] > config->string_length && data[1] == data[2];
}

uint64_t dart_layout_find_tags(const struct elf_file *file, struct dart_config *config)
{
    uint64_t make_active = find_make_active(file, config);

    if (make_active && find_label(file, config) && find_string_classes(file, config) &&
        find_string_fields(file, config))
        return make_active;
    config->thread_tag = 0;
    return 0;
}

/* The process may not have been relocated yet. */
static uint64_t pointer_at(const struct elf_file *file, uint64_t address)
{
    size_t size = 0;
    AUTO_FREE Elf64_Rela *table =
        elf_file_copy_section(file, ".rela.dyn", RELOCATION_BYTES_MAX, &size);
    uint64_t pointer = 0;

    elf_file_read(file, address, &pointer, sizeof pointer);
    for (size_t i = 0; i < size / sizeof *table; i++) {
        if (table[i].r_offset == address && ELF64_R_TYPE(table[i].r_info) == R_X86_64_RELATIVE)
            pointer = table[i].r_addend;
    }
    return pointer;
}

static uint64_t returned_string(const struct elf_file *file, const x86_code *function)
{
    vec_each (at, function) {
        if (at->second.kind == X86_OPERAND_GLOBAL)
            return at->operation == X86_MOVE ? pointer_at(file, at->second.value)
                                             : (uint64_t)at->second.value;
    }
    return 0;
}

void dart_layout_version(const struct elf_file *file, char *out, size_t size)
{
    X86_CODE export = dart_function_named(file, "Dart_VersionString");
    uint64_t text = returned_string(file, &export);

    if (!text && export.count) {
        X86_CODE callee =
            dart_function_at(file, x86_callee(&export, &export.items[export.count - 1]));
        text = returned_string(file, &callee);
    }
    memset(out, 0, size);
    if (text && elf_file_read(file, text, out, size - 1))
        out[strspn(out, "0123456789.-+abcdefghijklmnopqrstuvwxyz")] = '\0';
}

bool dart_layout_is_precompiled(const struct elf_file *file)
{
    X86_CODE function = dart_function_named(file, "Dart_IsPrecompiledRuntime");

    vec_each (at, &function) {
        if (at->operation == X86_MOVE && at->second.kind == X86_OPERAND_CONSTANT)
            return at->second.value != 0;
    }
    return false;
}

/* Adds each global that the function loads and then dereferences, as it would a list's anchor. */
static void add_candidates(struct dart_lists *lists, uint64_t address, size_t *count)
{
    X86_CODE function = dart_function_at(lists->vm->elf, address);

    vec_each (at, &function) {
        const struct x86_instruction *base = dart_load_base(at);

        if (base && base->operation == X86_MOVE && base->second.kind == X86_OPERAND_GLOBAL &&
            at->second.value == 0 && *count < ARRAY_SIZE(lists->candidates))
            lists->candidates[(*count)++] = lists->vm->bias + base->second.value;
    }
}

/* Dart_KillIsolate passes its isolate to KillIfExists, which calls IsolateGroup::ForEach. */
void dart_lists_read_code(struct dart_lists *lists)
{
    X86_CODE data = dart_function_named(lists->vm->elf, "Dart_IsolateGroupData");
    X86_CODE kill = dart_function_named(lists->vm->elf, "Dart_KillIsolate");
    size_t count = 0;

    lists->has_read_code = true;
    vec_each (at, &data) {
        if (dart_load_base(at) == X86_FIRST_ARGUMENT)
            lists->isolate_group = at->second.value;
    }
    vec_each (at, &kill) {
        if (!x86_callee(&kill, at) || x86_origin(at, X86_DI) != X86_FIRST_ARGUMENT)
            continue;

        X86_CODE callee = dart_function_at(lists->vm->elf, x86_callee(&kill, at));
        vec_each (call, &callee)
            add_candidates(lists, x86_callee(&callee, call), &count);
        return;
    }
}
