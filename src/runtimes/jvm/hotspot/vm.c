#include "runtimes/jvm/hotspot/vm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/state.h"

/* jdk.internal.misc.VM.SYSTEM_BOOTED, set at the end of System.initPhase3. */
#define INIT_LEVEL_BOOTED 4
#define BOOT_READS 3

#define REMEDY "use a stock JDK 21 or " HOTSPOT_NEWEST_KNOWN ", or upgrade fiberprof"

const struct module *hotspot_module(const struct process *process)
{
    uint64_t address;

    vec_each (module, &process->modules)
        if (strstr((*module)->path, "libjvm.so") &&
            elf_file_symbol((*module)->elf, "gHotSpotVMStructs", &address))
            return *module;
    return NULL;
}

bool hotspot_read(const struct hotspot *vm, uint64_t address, void *out, size_t size)
{
    return vm->memory.read(vm->memory.context, address, out, size);
}

uint64_t hotspot_pointer(const struct hotspot *vm, uint64_t address)
{
    uint64_t value;

    return address && hotspot_read(vm, address, &value, sizeof value) ? value : 0;
}

int64_t hotspot_offset(const struct hotspot *vm, const char *member)
{
    uint64_t offset;

    return hotspot_table_find(&vm->tables.offsets, member, &offset) ? (int64_t)offset : -1;
}

uint64_t hotspot_address(const struct hotspot *vm, const char *member)
{
    uint64_t address;

    return hotspot_table_find(&vm->tables.addresses, member, &address) ? address : 0;
}

int64_t hotspot_size(const struct hotspot *vm, const char *type)
{
    uint64_t size;

    if (!hotspot_table_find(&vm->tables.sizes, type, &size) || size > INT32_MAX)
        return -1;
    return (int64_t)size;
}

bool hotspot_constant(const struct hotspot *vm, const char *name, int64_t *value)
{
    return hotspot_table_find(&vm->tables.constants, name, (uint64_t *)value);
}

uint64_t hotspot_flag_address(const struct hotspot *vm, const char *name)
{
    uint64_t address;

    return hotspot_table_find(&vm->tables.flags, name, &address) ? address : 0;
}

bool hotspot_flag(const struct hotspot *vm, const char *name)
{
    uint64_t address = hotspot_flag_address(vm, name);
    uint8_t value;

    return address && hotspot_read(vm, address, &value, sizeof value) && value;
}

bool hotspot_member(const struct hotspot *vm, uint64_t base, const char *member, void *out,
                    size_t size)
{
    uint64_t place;

    return hotspot_table_find(base ? &vm->tables.offsets : &vm->tables.addresses, member, &place) &&
           hotspot_read(vm, base + place, out, size);
}

uint64_t hotspot_follow(const struct hotspot *vm, uint64_t base, const char *member)
{
    uint64_t value;

    return base && hotspot_member(vm, base, member, &value, sizeof value) ? value : 0;
}

bool hotspot_symbol(const struct hotspot *vm, uint64_t symbol, char *out, size_t size)
{
    uint16_t length;

    if (!symbol || !size || !hotspot_member(vm, symbol, "Symbol::_length", &length, sizeof length))
        return false;

    size_t kept = MIN(length, size - 1);
    out[kept] = '\0';
    return hotspot_member(vm, symbol, "Symbol::_body", out, kept);
}

int hotspot_major(const struct hotspot *vm)
{
    return vm->major;
}

const char *hotspot_version(const struct hotspot *vm)
{
    return vm->version;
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
        uint64_t address = hotspot_static_address(vm, klass, "initLevel", "I");
        int32_t level;

        if (address && hotspot_read(vm, address, &level, sizeof level) &&
            level >= INIT_LEVEL_BOOTED)
            return true;
    }
    return false;
}

/* What it lacks, or NULL. */
static const char *learn(struct hotspot *vm, bool has_tables)
{
    if (!has_tables || vm->major <= 0)
        return "its tables for debuggers";
    return hotspot_learn_heap(vm) ?: has_booted(vm) ? NULL : "the mark that it has booted";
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
    if (hotspot_address(vm, "Flag::flags") || (read_version(vm) && vm->major < HOTSPOT_OLDEST))
        result = fail(error, STATUS_NO_RUNTIME, "this JVM is too old: JDK %d or newer is needed",
                      HOTSPOT_OLDEST);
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
