#include "runtimes/jvm/hotspot/open.h"

#include <stdio.h>
#include <stdlib.h>

#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/zgc.h"

#define OLDEST_MAJOR 17
#define MARK_BYTES 8
/* jdk.internal.misc.VM.SYSTEM_BOOTED, set at the end of System.initPhase3. */
#define INIT_LEVEL_BOOTED 4
#define BOOT_READS 3

#define REMEDY "use a stock JDK 21 or " HOTSPOT_NEWEST_KNOWN ", or upgrade fiberprof"

/* Up to JDK 21, base and shift were members of a struct. */
static bool read_encoding(const struct hotspot *vm, const char *type, const char *old_struct,
                          __u64 *base, __u8 *shift)
{
    const char *prefixes[] = {"", old_struct};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        char base_name[96], shift_name[96];
        uint32_t bits;

        snprintf(base_name, sizeof base_name, "%s::%s_base", type, prefixes[i]);
        snprintf(shift_name, sizeof shift_name, "%s::%s_shift", type, prefixes[i]);
        if (hotspot_member(vm, 0, base_name, base, sizeof *base) &&
            hotspot_member(vm, 0, shift_name, &bits, sizeof bits)) {
            *shift = bits;
            return bits < 32;
        }
    }
    return false;
}

static bool learn_header(const struct hotspot *vm, struct jvm_heap *heap)
{
    /* A JVM that has dropped this deprecated flag always compresses them. */
    bool is_compressed = hotspot_flag(vm, "UseCompressedClassPointers") ||
                         !hotspot_flag_address(vm, "UseCompressedClassPointers");
    int64_t bit;

    heap->class_offset = MARK_BYTES;
    heap->class_bytes = is_compressed ? 4 : 8;
    if (hotspot_flag(vm, "UseCompactObjectHeaders")) {
        if (!hotspot_constant(vm, "markWord::klass_shift", &bit) || bit < 32 || bit >= 64)
            return false;
        heap->class_offset = 4;
        heap->class_drop_bits = bit - 32;
    }
    heap->array_length = heap->class_offset + heap->class_bytes;
    return !is_compressed || read_encoding(vm, "CompressedKlassPointers", "_narrow_klass.",
                                           &heap->class_base, &heap->class_shift);
}

/* Returns what the JVM lacks so far, or NULL. */
static const char *learn_heap(struct hotspot *vm)
{
    /* Once java.lang.String is loaded, the flags and encodings are final. */
    uint64_t string = hotspot_pointer(vm, hotspot_address(vm, HOTSPOT_STRING_CLASS));
    struct jvm_heap *heap = &vm->heap;

    vm->string.value = hotspot_field_offset(vm, string, "value", "[B");
    vm->string.coder = hotspot_field_offset(vm, string, "coder", "B");
    if (vm->string.value < 0 || vm->string.coder < 0)
        return "the fields of java.lang.String";
    if (!learn_header(vm, heap))
        return "the encoding of an object's class";

    heap->reference_bytes = hotspot_flag(vm, "UseCompressedOops") ? 4 : 8;
    if (heap->reference_bytes == 4 && !read_encoding(vm, "CompressedOops", "_narrow_oop.",
                                                     &heap->reference_base, &heap->reference_shift))
        return "the encoding of compressed references";

    if (hotspot_flag(vm, "UseShenandoahGC"))
        heap->collector = JVM_SHENANDOAH;
    return hotspot_flag(vm, "UseZGC") && !zgc_learn(vm) ? "ZGC's tables" : NULL;
}

bool hotspot_is_untried(const struct hotspot *vm)
{
    return vm->major > strtol(HOTSPOT_NEWEST_KNOWN, NULL, 10);
}

static bool read_version(struct hotspot *vm)
{
    int minor, security;

    if (!hotspot_member(vm, 0, "Abstract_VM_Version::_vm_major_version", &vm->major, 4) ||
        !hotspot_member(vm, 0, "Abstract_VM_Version::_vm_minor_version", &minor, 4) ||
        !hotspot_member(vm, 0, "Abstract_VM_Version::_vm_security_version", &security, 4))
        return false;
    snprintf(vm->version, sizeof vm->version, "%d.%d.%d", vm->major, minor & 0xffff,
             security & 0xffff);
    return vm->major > 0;
}

/* The class's static fields are in the heap, and a collector may move them under a read. */
static bool has_booted(const struct hotspot *vm)
{
    uint64_t klass = hotspot_find_class(vm, "jdk/internal/misc/VM");

    for (int attempt = 0; klass && attempt < BOOT_READS; attempt++) {
        int32_t level;

        if (hotspot_static_value(vm, klass, "initLevel", "I", &level, sizeof level) &&
            level >= INIT_LEVEL_BOOTED)
            return true;
    }
    return false;
}

/* Returns what the JVM lacks so far, or NULL. */
static const char *learn(struct hotspot *vm, bool has_tables)
{
    if (!has_tables || vm->major <= 0)
        return "its tables for debuggers";
    return learn_heap(vm) ?: has_booted(vm) ? NULL : "the mark that it has booted";
}

int hotspot_open_memory(struct hotspot_memory memory, const uint64_t exports[HOTSPOT_EXPORT_COUNT],
                        struct hotspot **out, struct error *error)
{
    struct hotspot *vm = xcalloc(1, sizeof *vm);
    const char *lacking;
    int result = 0;

    *out = NULL;
    vm->memory = memory;

    bool has_tables = hotspot_tables_read(&vm->tables, memory, exports);
    /* JDK 8 lists no security version, and its flags under another name. */
    if (hotspot_address(vm, "Flag::flags") || (read_version(vm) && vm->major < OLDEST_MAJOR))
        result = fail(error, STATUS_NO_RUNTIME, "this JVM is too old: JDK %d or newer is needed",
                      OLDEST_MAJOR);
    else if ((lacking = learn(vm, has_tables)))
        error_set(error, STATUS_NO_RUNTIME,
                  "the JVM is still starting, or %s%s is laid out in an unknown way: cannot find "
                  "%s; try again, and if it has started, " REMEDY,
                  vm->major > 0 ? "JDK " : "it", vm->major > 0 ? vm->version : "", lacking);
    else
        *out = vm;

    if (!*out)
        hotspot_close(vm);
    return result;
}

static bool read_process(const void *process, uint64_t address, void *out, size_t size)
{
    return process_read(process, address, out, size);
}

int hotspot_open(const struct process *process, struct hotspot **out, struct error *error)
{
    static const char *const names[] = {
#define X(name) "gHotSpotVM" #name,
        HOTSPOT_EXPORTS(X)
#undef X
    };
    const struct module *module = hotspot_module(process);
    uint64_t exports[HOTSPOT_EXPORT_COUNT];

    *out = NULL;
    if (!module)
        return 0;
    for (size_t i = 0; i < HOTSPOT_EXPORT_COUNT; i++) {
        if (!elf_file_symbol(module->elf, names[i], &exports[i]))
            return fail(error, STATUS_NO_RUNTIME, "cannot read this JVM: %s has no %s; " REMEDY,
                        module->path, names[i]);
        exports[i] += module->bias;
    }

    struct error cause;
    int result =
        hotspot_open_memory((struct hotspot_memory){read_process, process}, exports, out, &cause);
    if (!*out)
        error_set(error, cause.status, "%s: %s", module->path, cause.message);
    return result;
}

int hotspot_refuse(const struct hotspot *vm, const struct process *process, const char *lacking,
                   struct error *error)
{
    const struct module *module = hotspot_module(process);

    return fail(error, STATUS_NO_RUNTIME,
                "cannot verify the layout of JDK %s in %s: %s was not found; " REMEDY, vm->version,
                module ? module->path : process->command, lacking);
}

void hotspot_close(struct hotspot *vm)
{
    if (!vm)
        return;
    hotspot_tables_clear(&vm->tables);
    free(vm);
}
