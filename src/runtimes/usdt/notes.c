#include "runtimes/usdt/notes.h"

#include <stdlib.h>
#include <string.h>

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3
#define SECTION_BYTES_MAX (16 << 20)

struct note_addresses {
    uint64_t site, base, semaphore;
};

static size_t padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

static const char *take_string(const char **cursor, const char *end)
{
    const char *string = *cursor;
    const char *zero = memchr(string, '\0', end - string);

    *cursor = zero ? zero + 1 : end;
    return zero ? string : NULL;
}

static bool take_note(const char *body, size_t size, uint64_t base, struct usdt_notes *notes)
{
    struct note_addresses addresses;
    struct usdt_note note;

    if (size < sizeof addresses)
        return false;
    memcpy(&addresses, body, sizeof addresses);

    const char *cursor = body + sizeof addresses;
    note.provider = take_string(&cursor, body + size);
    note.name = take_string(&cursor, body + size);
    note.operands = take_string(&cursor, body + size);
    if (!note.operands)
        return false;

    /* prelink moves sections and leaves notes as they were. */
    uint64_t moved = base && addresses.base ? base - addresses.base : 0;
    note.address = addresses.site + moved;
    note.semaphore = addresses.semaphore ? addresses.semaphore + moved : 0;
    *vec_push(&notes->list) = note;
    return true;
}

bool usdt_notes_parse(char *bytes, size_t size, uint64_t base, struct usdt_notes *notes)
{
    Elf64_Nhdr header;

    *notes = (struct usdt_notes){0};
    notes->bytes = bytes;
    for (size_t at = 0; at < size;) {
        if (size - at < sizeof header)
            return false;
        memcpy(&header, bytes + at, sizeof header);

        size_t owner = at + sizeof header;
        size_t body = owner + padded(header.n_namesz);
        if (body + header.n_descsz > size)
            return false;
        if (header.n_type == NOTE_TYPE && header.n_namesz == sizeof NOTE_OWNER &&
            memcmp(bytes + owner, NOTE_OWNER, sizeof NOTE_OWNER) == 0 &&
            !take_note(bytes + body, header.n_descsz, base, notes))
            return false;
        at = body + padded(header.n_descsz);
    }
    return true;
}

static uint64_t lowest_code_address(Elf *elf)
{
    uint64_t lowest = UINT64_MAX;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);

        if (header && (header->sh_flags & SHF_EXECINSTR) && header->sh_addr < lowest)
            lowest = header->sh_addr;
    }
    return lowest;
}

/* lld keeps the note of a function that it discards, as if that began at address 0. */
static void drop_discarded(struct usdt_notes *notes, uint64_t lowest_address)
{
    vec_retain(note, &notes->list, note->address >= lowest_address);
}

bool usdt_notes_read(const struct elf_file *file, struct usdt_notes *notes)
{
    struct elf_section base = {0};
    size_t size = 0;
    char *bytes = elf_file_copy_section(file, ".note.stapsdt", SECTION_BYTES_MAX, &size);

    *notes = (struct usdt_notes){0};
    if (!bytes)
        return true;
    elf_file_section(file, ".stapsdt.base", &base);

    bool is_intact = usdt_notes_parse(bytes, size, base.address, notes);
    drop_discarded(notes, lowest_code_address(file->libelf));
    return is_intact;
}

void usdt_notes_free(struct usdt_notes *notes)
{
    free(notes->list.items);
    free(notes->bytes);
}
