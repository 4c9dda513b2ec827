#include "target/elf/symbol_tables.h"

#include <dwarf.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_TABLE_BYTES (256 << 20)
#define MAX_SYMBOL_TABLES 4
#define MAX_UNSIZED_BYTES (64 << 10)

/* Symbols of assembly code and of the kernel have no size. They reach to the next one. */
static void end_unsized(struct range_table *table)
{
    uint64_t next = UINT64_MAX;

    range_table_sort(table);
    for (size_t i = table->ranges.count; i-- > 0;) {
        struct range *range = &table->ranges.items[i];

        if (i + 1 < table->ranges.count && range[1].start > range->start)
            next = range[1].start;
        if (range->rank == 0)
            range->end = MIN(range->end, next);
    }
}

/* The linker takes whatever follows an "@" for a version, and leaves that out of .dynsym. */
static bool has_own_at_sign(const char *name)
{
    const char *at = strchr(name, '@');

    return at && strpbrk(at, ":#");
}

/* Among aliases, fewer leading underscores win, then the shorter name: malloc, not __libc_malloc.
 * Rank 0 is for symbols with no size. */
static uint32_t rank_of(const char *name)
{
    if (has_own_at_sign(name))
        return UINT16_MAX;
    return 1 + (8 - MIN(strspn(name, "_"), 8)) * 256 + (255 - strnlen(name, 255));
}

/* False once the table is full. */
static bool add_function(struct range_table *table, Elf *elf, const GElf_Sym *symbol,
                         const char *whole_name)
{
    char name[RANGE_NAME_MAX + 1];
    GElf_Shdr home;

    if (!gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &home) || !(home.sh_flags & SHF_EXECINSTR))
        return true;
    /* Millions of symbols can share one name of many megabytes. */
    *(char *)mempcpy(name, whole_name, strnlen(whole_name, RANGE_NAME_MAX)) = '\0';

    struct range range = {symbol->st_value, symbol->st_value + symbol->st_size, 0, rank_of(name)};
    if (symbol->st_size == 0) {
        range.end = MIN(range.start + MAX_UNSIZED_BYTES, home.sh_addr + home.sh_size);
        range.rank = 0;
    }
    return range_table_add_named(table, range, name);
}

static void add_section(struct range_table *table, Elf *elf, Elf_Scn *section,
                        const GElf_Shdr *header)
{
    GElf_Shdr strings;
    GElf_Sym symbol;

    if (header->sh_size > MAX_TABLE_BYTES ||
        !gelf_getshdr(elf_getscn(elf, header->sh_link), &strings) ||
        strings.sh_size > MAX_TABLE_BYTES || strings.sh_flags & SHF_COMPRESSED)
        return;

    Elf_Data *data = elf_getdata(section, NULL);
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        const char *name = elf_strptr(elf, header->sh_link, symbol.st_name);

        /* In a stripped file, the next symbol may be many functions away. */
        if (symbol.st_size == 0 && header->sh_type == SHT_DYNSYM)
            continue;
        if (name && *name && (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
            !add_function(table, elf, &symbol, name))
            return;
    }
}

void symbol_tables_add_elf(struct range_table *table, Elf *elf)
{
    Elf_Scn *section = NULL;
    GElf_Shdr header;

    for (int read = 0; read < MAX_SYMBOL_TABLES && (section = elf_nextscn(elf, section));) {
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)) {
            add_section(table, elf, section, &header);
            read++;
        }
    }
    end_unsized(table);
}

void symbol_tables_add_kernel(struct range_table *table)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024];

    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        char *rest; /* " T name\t[module]\n" */
        uint64_t start = strtoull(line, &rest, 16);

        if (start == 0 || strlen(rest) < 4 || !strchr("tTwW", rest[1]))
            continue;
        char *name = rest + 3;
        name[strcspn(name, "\t\n")] = '\0';
        /* These mark the padding before each function. */
        if (strncmp(name, "__pfx_", 6) != 0)
            range_table_add_named(
                table, (struct range){.start = start, .end = start + MAX_UNSIZED_BYTES}, name);
    }
    fclose(file);
    end_unsized(table);
}

/* libdw does not give an entry's extent. These are the encodings that every linker writes. */
bool symbol_tables_function_at(const struct elf_file *file, uint64_t address,
                               struct elf_section *function)
{
    struct {
        uint8_t version, pointer_encoding, count_encoding, row_encoding;
        int32_t eh_frame;
        uint32_t count;
    } header;
    struct {
        int32_t start, entry; /* from the start of the index */
    } row, found = {0};
    struct {
        uint32_t length, common_entry;
        int32_t start; /* from this field */
        uint32_t size;
    } entry;
    struct elf_section index;

    if (!elf_file_section(file, ".eh_frame_hdr", &index) ||
        !elf_file_read(file, index.address, &header, sizeof header) ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    for (uint64_t low = 0, high = header.count; low < high;) {
        uint64_t middle = (low + high) / 2;

        if (!elf_file_read(file, index.address + sizeof header + middle * sizeof row, &row,
                           sizeof row))
            return false;
        if (index.address + row.start <= address) {
            found = row;
            low = middle + 1;
        } else {
            high = middle;
        }
    }

    uint64_t start = index.address + found.start, place = index.address + found.entry;
    bool covers = elf_file_read(file, place, &entry, sizeof entry) &&
                  place + 8 + entry.start == start && address - start < entry.size;
    if (covers)
        *function = (struct elf_section){.address = start, .size = entry.size};
    return covers;
}

uint64_t symbol_tables_function_start(const struct elf_file *file, uint64_t address)
{
    struct elf_section function;

    return symbol_tables_function_at(file, address, &function) ? function.address : address;
}
