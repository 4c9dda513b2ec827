#include "target/proc/tls.h"

#define RELOCATION_BYTES_MAX (256U << 20)
/* Stage 3 of musl's loader. The loader looks it up by name, so it is never stripped. */
#define MUSL_SYMBOL "__dls3"

static enum tls_kind kind_of(const Elf64_Rela *relocation)
{
    switch (ELF64_R_TYPE(relocation->r_info)) {
    case RELOCATION_TLS_MODULE_ID:
        return TLS_MODULE_ID;
    case RELOCATION_TLS_DESCRIPTOR:
        return TLS_DESCRIPTOR;
    case RELOCATION_TLS_DISTANCE:
        return TLS_DISTANCE;
    default:
        return TLS_PROGRAM;
    }
}

/* False unless the relocation is for a variable of this file. */
static bool read_slot(const struct elf_file *file, const Elf64_Rela *relocation,
                      struct tls_slot *slot)
{
    uint64_t symbol = ELF64_R_SYM(relocation->r_info), offset = 0;

    *slot = (struct tls_slot){relocation->r_offset, .kind = kind_of(relocation)};
    if (slot->kind == TLS_PROGRAM || (symbol && !elf_file_dynamic_symbol(file, symbol, &offset)))
        return false;
    /* With no symbol, the linker has put the second half of __tls_get_addr's argument in place. */
    if (!symbol && slot->kind == TLS_MODULE_ID &&
        !elf_file_read(file, slot->address + sizeof offset, &offset, sizeof offset))
        return false;
    slot->offset = offset + relocation->r_addend;
    return true;
}

void tls_each_slot(const struct elf_file *file, tls_visit *visit, void *context)
{
    static const char *const sections[] = {".rela.dyn", ".rela.plt"};

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        size_t size = 0;
        AUTO_FREE Elf64_Rela *table =
            elf_file_copy_section(file, sections[i], RELOCATION_BYTES_MAX, &size);
        struct tls_slot slot;

        for (size_t j = 0; j < size / sizeof *table; j++) {
            if (read_slot(file, &table[j], &slot))
                visit(&slot, context);
        }
    }
}

static void keep_best(const struct tls_slot *slot, void *context)
{
    struct tls_slot *best = context;

    if (slot->kind > best->kind)
        *best = *slot;
}

static bool has_musl(const struct process *process)
{
    uint64_t ignored;

    vec_each (module, &process->modules) {
        if (elf_file_symbol((*module)->elf, MUSL_SYMBOL, &ignored))
            return true;
    }
    return false;
}

struct tls_slot tls_find(const struct process *process, const struct module *module)
{
    struct tls_slot slot = {0};

    if (!module->is_executable)
        tls_each_slot(module->elf, keep_best, &slot);
    if (slot.kind != TLS_PROGRAM) {
        slot.address += module->bias;
        slot.is_musl = has_musl(process);
    }
    return slot;
}

static __u64 read_word(void *process, __u64 address)
{
    return process_read_word(process, address);
}

uint64_t tls_read_base(const struct process *process, const struct tls_slot *slot,
                       uint64_t thread_pointer)
{
    return tls_base(slot, thread_pointer, read_word, (void *)process);
}
