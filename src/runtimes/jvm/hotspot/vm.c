#include "runtimes/jvm/hotspot/vm.h"

#include <string.h>
#include <sys/param.h>

const struct module *hotspot_module(const struct process *process)
{
    uint64_t address;

    vec_each (module, &process->modules)
        if (strstr((*module)->path, "libjvm.so") &&
            elf_file_symbol((*module)->elf, "gHotSpotVMStructs", &address))
            return *module;
    return NULL;
}

uint64_t hotspot_elf_symbol(const struct process *process, const char *name)
{
    const struct module *module = hotspot_module(process);
    uint64_t address;

    return module && elf_file_symbol(module->elf, name, &address) ? module->bias + address : 0;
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
