#include "runtimes/crystal/x86_code.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/compare.h"
#include "target/elf/symbol_tables.h"

#define SECTION_BYTES_MAX (256 << 20)
#define STUBS_BYTES_MAX (256 << 10)
#define FUNCTIONS_MAX 8192
#define REFERENCES_MAX 65536
#define STUB_BYTES 16
#define NAME_BYTES_MAX 64
#define STRAIGHT_BYTES_MAX 48
#define SHORT_JUMP 0xeb

/* A stub jumps through a slot of the GOT, whose relocation names the symbol. */
static void read_imports(struct crystal_code *code, const char *section_name)
{
    const struct elf_file *elf = code->module->elf;
    size_t slots_size = 0, symbols_size = 0, names_size = 0;
    struct elf_section section;

    if (!elf_file_section(elf, section_name, &section) || section.size > STUBS_BYTES_MAX)
        return;

    X86_CODE stubs = x86_decode_range(elf, section.address, section.size);
    AUTO_FREE Elf64_Rela *slots =
        elf_file_copy_section(elf, ".rela.plt", SECTION_BYTES_MAX, &slots_size);
    AUTO_FREE Elf64_Sym *symbols =
        elf_file_copy_section(elf, ".dynsym", SECTION_BYTES_MAX, &symbols_size);
    AUTO_FREE char *names = elf_file_copy_section(elf, ".dynstr", SECTION_BYTES_MAX, &names_size);

    vec_each (at, &stubs) {
        if (!slots || at->operation != X86_JUMP || at->first.kind != X86_OPERAND_GLOBAL)
            continue;

        /* Linkers write the relocations in the order of their slots. */
        const Elf64_Rela *slot = bsearch(&at->first.value, slots, slots_size / sizeof *slot,
                                         sizeof *slot, compare_address);
        size_t index = slot ? ELF64_R_SYM(slot->r_info) : 0;
        size_t name =
            index && index < symbols_size / sizeof *symbols ? symbols[index].st_name : SIZE_MAX;

        if (name < names_size)
            *vec_push(&code->imports) = (struct crystal_import){
                at->address - at->address % STUB_BYTES,
                xasprintf("%.*s", (int)MIN(names_size - name, NAME_BYTES_MAX), names + name)};
    }
}

struct crystal_code *crystal_code_open(const struct module *module)
{
    struct crystal_code *code = xcalloc(1, sizeof *code);

    code->module = module;
    read_imports(code, ".plt");
    read_imports(code, ".plt.sec");
    if (!elf_file_section(module->elf, ".eh_frame_hdr", &(struct elf_section){0}))
        symbol_tables_add_elf(&code->symbols, module->elf->libelf);
    return code;
}

void crystal_code_close(struct crystal_code *code)
{
    if (!code)
        return;
    vec_each (import, &code->imports)
        free(import->name);
    vec_each (function, &code->functions) {
        x86_code_free(*function);
        free(*function);
    }
    intern_clear(&code->starts);
    range_table_clear(&code->symbols);
    range_table_clear(&code->all_symbols);
    free(code->imports.items);
    free(code->functions.items);
    free(code->text);
    free(code);
}

/* With --no-debug, the accessor of a thread-local variable has no entry in .eh_frame. */
static x86_code decode_straight(const struct elf_file *elf, uint64_t address)
{
    uint8_t bytes[STRAIGHT_BYTES_MAX];
    struct x86_instruction at = {0};
    size_t size = 0;

    if (!elf_file_read(elf, address, bytes, sizeof bytes))
        return (x86_code){0};
    while (at.operation < X86_CALL &&
           x86_decode_one(bytes + size, sizeof bytes - size, address + size, &at))
        size += at.size;
    return x86_decode(bytes, at.operation == X86_RETURN ? size : 0, address);
}

static x86_code decode(struct crystal_code *code, uint64_t address)
{
    const struct range *symbol = range_table_find(&code->symbols, address);

    /* A symbol with no rank has no size of its own. */
    if (symbol && symbol->rank && symbol->start == address)
        return x86_decode_range(code->module->elf, address, symbol->end - address);

    x86_code function = x86_decode_function(code->module->elf, address);

    return function.count ? function : decode_straight(code->module->elf, address);
}

const x86_code *crystal_code_function(struct crystal_code *code, uint64_t address)
{
    uint32_t id;

    if (!intern_find(&code->starts, &address, sizeof address, &id)) {
        if (code->functions.count == FUNCTIONS_MAX)
            return NULL;

        x86_code *function = xcalloc(1, sizeof *function);

        *function = decode(code, address);
        id = intern_add(&code->starts, &address, sizeof address);
        *vec_push(&code->functions) = function;
    }
    return code->functions.items[id]->count ? code->functions.items[id] : NULL;
}

const x86_code *crystal_code_around(struct crystal_code *code, uint64_t address)
{
    const struct range *symbol = range_table_find(&code->symbols, address);

    return crystal_code_function(
        code, symbol ? symbol->start : symbol_tables_function_start(code->module->elf, address));
}

const x86_code *crystal_code_named(struct crystal_code *code, const char *name)
{
    uint64_t address;

    return elf_file_symbol(code->module->elf, name, &address) ? crystal_code_function(code, address)
                                                              : NULL;
}

crystal_addresses crystal_code_matching(struct crystal_code *code, const char *pattern)
{
    struct range_table *all = &code->all_symbols;
    crystal_addresses found = {0};

    if (!all->ranges.count)
        symbol_tables_add_elf(all, code->module->elf->libelf);
    range_table_sort(all);
    vec_each (symbol, &all->ranges) {
        if (found.count < FUNCTIONS_MAX &&
            fnmatch(pattern, all->names.items + symbol->value, 0) == 0 &&
            (!found.count || found.items[found.count - 1] != symbol->start))
            *vec_push(&found) = symbol->start;
    }
    return found;
}

uint64_t crystal_code_callee(const struct crystal_code *code, const char *name)
{
    uint64_t address;

    vec_each (import, &code->imports) {
        if (strcmp(import->name, name) == 0)
            return import->stub;
    }
    return elf_file_symbol(code->module->elf, name, &address) ? address : 0;
}

const char *crystal_code_import_at(const struct crystal_code *code, uint64_t address)
{
    vec_each (import, &code->imports) {
        if (import->stub == address)
            return import->name;
    }
    return NULL;
}

static bool refers_to(const struct x86_instruction *at, uint64_t address)
{
    bool is_branch = at->operation >= X86_CALL && at->first.kind == X86_OPERAND_CONSTANT;

    return (is_branch && (uint64_t)at->first.value == address) ||
           (at->second.kind == X86_OPERAND_GLOBAL && (uint64_t)at->second.value == address);
}

/* Bytes that look like a displacement count only if they end an instruction with that operand. */
static void add_reference(struct crystal_code *code, uint64_t end, uint64_t target,
                          crystal_references *references)
{
    const x86_code *function = crystal_code_around(code, end - 1);
    const struct x86_instruction *at = function ? x86_instruction_around(function, end - 1) : NULL;

    if (at && at->address + at->size == end && refers_to(at, target))
        *vec_push(references) = (struct crystal_reference){function, at};
}

bool crystal_code_load_text(struct crystal_code *code)
{
    const struct elf_file *elf = code->module->elf;
    struct elf_section text;

    if (!code->text && elf_file_section(elf, ".text", &text)) {
        code->text = elf_file_copy_section(elf, ".text", SECTION_BYTES_MAX, &code->text_size);
        code->text_address = text.address;
    }
    return code->text;
}

crystal_references crystal_code_references(struct crystal_code *code, uint64_t low, uint64_t high)
{
    crystal_references references = {0};
    size_t candidates = 0;
    int32_t distance;

    if (!low || !crystal_code_load_text(code))
        return references;
    for (size_t end = sizeof distance; end <= code->text_size; end++) {
        memcpy(&distance, code->text + end - sizeof distance, sizeof distance);

        uint64_t target = code->text_address + end + (uint64_t)distance;
        /* A tail call of a neighbour has a displacement of one byte. */
        if (target - low > high - low && code->text[end - 2] == SHORT_JUMP)
            target = code->text_address + end + (uint64_t)(int8_t)code->text[end - 1];
        if (target - low > high - low)
            continue;
        if (++candidates > REFERENCES_MAX)
            break;
        add_reference(code, code->text_address + end, target, &references);
    }
    return references;
}

crystal_references crystal_code_callers(struct crystal_code *code, const x86_code *function)
{
    return crystal_code_references(code, function->items->address, function->items->address);
}

const x86_code *crystal_code_target(struct crystal_code *code, struct crystal_reference call)
{
    uint64_t callee = x86_callee(call.function, call.at);

    return callee ? crystal_code_function(code, callee) : NULL;
}

bool crystal_code_calls(const x86_code *caller, const x86_code *callee)
{
    vec_each (at, caller) {
        if (at->operation >= X86_CALL && refers_to(at, callee->items->address))
            return true;
    }
    return false;
}
