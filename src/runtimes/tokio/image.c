#include "runtimes/tokio/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bpf/abi/runtimes/tokio.h"
#include "target/elf/cache.h"
#include "target/proc/tls.h"

#define RELOCATED_BYTES_MAX (256U << 20)

static bool holds(struct elf_section section, uint64_t address, size_t size)
{
    return size <= section.size && address - section.address <= section.size - size;
}

static void put_word(struct tokio_image *image, uint64_t address, uint64_t word)
{
    if (holds(image->relocated, address, sizeof word))
        memcpy(image->relocated_bytes + (address - image->relocated.address), &word, sizeof word);
}

static void relocate(struct tokio_image *image, const uint8_t *bytes, size_t size)
{
    Elf64_Rela entry;

    for (size_t at = 0; at + sizeof entry <= size; at += sizeof entry) {
        memcpy(&entry, bytes + at, sizeof entry);

        unsigned type = ELF64_R_TYPE(entry.r_info);
        uint64_t symbol = 0;

        /* A library refers by name to whatever it exports. */
        if (type == RELOCATION_RELATIVE ||
            ((type == RELOCATION_ABSOLUTE || type == RELOCATION_GOT_ENTRY) &&
             elf_file_dynamic_symbol(image->file, ELF64_R_SYM(entry.r_info), &symbol)))
            put_word(image, entry.r_offset, symbol + entry.r_addend);
    }
}

static void fill_tls_slot(const struct tls_slot *slot, void *image)
{
    uint64_t distance = TOKIO_BLOCK_OFFSET + (uint64_t)slot->offset;

    if (slot->kind == TLS_DISTANCE)
        return put_word(image, slot->address, distance);
    put_word(image, slot->address,
             slot->kind == TLS_DESCRIPTOR ? TOKIO_TLS_DESCRIPTOR : TOKIO_TLS_MODULE_ID);
    put_word(image, slot->address + sizeof distance, distance);
}

bool tokio_image_peek(const struct elf_file *file, struct tokio_image *image)
{
    *image = (struct tokio_image){.file = file,
                                  .is_fixed = file->loads.count && file->loads.items->p_vaddr};
    return elf_file_section(file, ".text", &image->text) &&
           elf_file_section(file, ".data.rel.ro", &image->relocated) &&
           image->relocated.size <= RELOCATED_BYTES_MAX;
}

/* Calls between crates and thread-local slots are in these tables. A linker puts them just after
 * the constants, or else beyond the variables, which must stay unknown. */
static void take_in_tables(struct tokio_image *image)
{
    static const char *const names[] = {".got", ".got.plt"};
    struct elf_section *relocated = &image->relocated, table, variables = {.address = UINT64_MAX};

    elf_file_section(image->file, ".data", &variables);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (!elf_file_section(image->file, names[i], &table) || table.address > variables.address)
            continue;

        uint64_t size = table.address + table.size - relocated->address;

        if (size > relocated->size && size <= RELOCATED_BYTES_MAX)
            relocated->size = size;
    }
}

bool tokio_image_open(const struct module *module, struct tokio_image *image)
{
    const struct elf_file *file = module->elf;
    struct elf_section relocations = {0};

    if (!tokio_image_peek(file, image))
        return false;

    uint64_t constants_size = image->relocated.size;

    take_in_tables(image);
    image->cache = xcalloc(1, sizeof *image->cache);
    image->relocated_bytes = xcalloc(image->relocated.size + ELF_CHUNK_OVERLAP, 1);
    if (!elf_file_read(file, image->relocated.address, image->relocated_bytes, constants_size)) {
        tokio_image_close(image);
        return false;
    }
    elf_file_section(file, ".rela.dyn", &relocations);
    elf_each_chunk (chunk, file, relocations)
        relocate(image, chunk.bytes, chunk.size);
    if (!module->is_executable)
        tls_each_slot(file, fill_tls_slot, image);
    return true;
}

void tokio_image_close(struct tokio_image *image)
{
    free(image->cache);
    free(image->relocated_bytes);
    *image = (struct tokio_image){0};
}

bool tokio_image_is_code(const struct tokio_image *image, uint64_t address)
{
    return holds(image->text, address, 1);
}

bool tokio_image_read(const struct tokio_image *image, uint64_t address, void *out, size_t size)
{
    if (holds(image->relocated, address, size)) {
        if (!image->relocated_bytes)
            return elf_file_read(image->file, address, out, size);
        memcpy(out, image->relocated_bytes + (address - image->relocated.address), size);
        return true;
    }
    vec_each (load, &image->file->loads) {
        if (!(load->p_flags & PF_W) &&
            holds((struct elf_section){load->p_vaddr, load->p_filesz}, address, size))
            return image->cache ? elf_cache_read(image->cache, image->file, address, out, size)
                                : elf_file_read(image->file, address, out, size);
    }
    return false;
}

bool tokio_image_location(const struct tokio_image *image, uint64_t address,
                          struct tokio_location *location)
{
    static const char suffix[] = ".rs";
    const size_t suffix_length = sizeof suffix - 1;
    struct {
        uint64_t file, length;
        uint32_t line, column;
    } raw;

    if (address % sizeof raw.file || !tokio_image_read(image, address, &raw, sizeof raw) ||
        raw.length <= suffix_length || raw.length > PATH_MAX || !raw.line || !raw.column)
        return false;

    size_t kept = MIN(raw.length, sizeof location->file - 1);

    *location = (struct tokio_location){.line = raw.line, .column = raw.column};
    return tokio_image_read(image, raw.file + raw.length - kept, location->file, kept) &&
           strcmp(location->file + kept - suffix_length, suffix) == 0;
}

uint64_t tokio_image_callee(const struct tokio_image *image, const struct code_reference *branch)
{
    uint64_t callee = branch->target;

    if (branch->kind == CODE_BRANCHES_VIA)
        return tokio_image_read(image, callee, &callee, sizeof callee) ? callee : 0;
    return tokio_image_is_code(image, callee) ? callee : 0;
}

void tokio_image_version(const struct elf_file *file, char *out, size_t size)
{
    static const char before[] = "/tokio-", after[] = "/src/";
    const size_t digits_max = 16;
    struct elf_section constants = {0};
    struct tokio_image image;

    out[0] = '\0';
    if (tokio_image_peek(file, &image))
        elf_file_section(file, ".rodata", &constants);
    elf_each_chunk (chunk, file, constants) {
        const char *at = (const char *)chunk.bytes, *end = at + chunk.size + strlen(before);

        while ((at = memmem(at, end - at, before, strlen(before)))) {
            size_t length = 0;

            at += strlen(before);
            while (length < digits_max && at[length] && strchr("0123456789.", at[length]))
                length++;
            if (length && memcmp(at + length, after, strlen(after)) == 0) {
                snprintf(out, size, "%.*s", (int)length, at);
                return;
            }
        }
    }
}
