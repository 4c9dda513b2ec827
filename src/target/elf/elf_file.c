#include "target/elf/elf_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"

/* A sparse file can claim any size, so its length alone bounds nothing. */
#define SEGMENTS_MAX 256
#define SECTIONS_MAX (1 << 17)
#define TABLE_BYTES_MAX (1 << 29)
#define NOTE_BYTES_MAX (1 << 16)
#define APPENDED_BYTES_MAX (1 << 28)
#define PADDING_BYTES_MAX (1 << 16)
#define BYTES_PER_SECTION 320 /* about what libelf keeps of each */

static bool read_at(int fd, uint64_t offset, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));

        if (got <= 0)
            return false;
        done += got;
    }
    return true;
}

static bool read_header(int fd, Elf64_Ehdr *header)
{
    struct stat status;
    Elf64_Shdr first;

    if (fstat(fd, &status) || !S_ISREG(status.st_mode) || !read_at(fd, 0, header, sizeof *header))
        return false;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_machine != ELF_MACHINE ||
        header->e_phnum > SEGMENTS_MAX)
        return false;
    /* A count that overflows the header is in the first section, and libelf allocates for it. */
    return header->e_shnum || !header->e_shoff ||
           !read_at(fd, header->e_shoff, &first, sizeof first) || first.sh_size <= SECTIONS_MAX;
}

static size_t round_up(size_t size, size_t step)
{
    return (size + step - 1) / step * step;
}

static void find_build_id(struct elf_file *file, uint64_t offset, uint64_t size, uint64_t alignment)
{
    if (file->build_id[0] || size > NOTE_BYTES_MAX)
        return;

    AUTO_FREE unsigned char *notes = xcalloc(size, 1);
    size_t step = alignment == 8 ? 8 : 4;
    Elf64_Nhdr note;

    if (!read_at(file->fd, offset, notes, size))
        return;
    for (size_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);

        size_t name = at + sizeof note;
        size_t id = round_up(name + note.n_namesz, step);
        if (id + note.n_descsz > size)
            break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(notes + name, "GNU", sizeof "GNU") == 0 && note.n_descsz <= BUILD_ID_BYTES_MAX) {
            for (size_t i = 0; i < note.n_descsz; i++)
                snprintf(file->build_id + 2 * i, 3, "%02x", notes[id + i]);
            break;
        }
        at = round_up(id + note.n_descsz, step);
    }
}

static bool read_segments(struct elf_file *file, const Elf64_Ehdr *header)
{
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;

        if (!read_at(file->fd, header->e_phoff + i * sizeof segment, &segment, sizeof segment))
            return false;
        if (segment.p_type == PT_LOAD)
            *vec_push(&file->loads) = segment;
        else if (segment.p_type == PT_NOTE)
            find_build_id(file, segment.p_offset, segment.p_filesz, segment.p_align);
    }
    return true;
}

/* elf_strptr() searches a string table backwards for a zero at each call, so it must end in one. */
static bool is_readable_table(int fd, const Elf64_Shdr *header)
{
    char last = 1;

    if (header->sh_size > TABLE_BYTES_MAX || header->sh_flags & SHF_COMPRESSED)
        return false;
    return header->sh_type != SHT_STRTAB ||
           (read_at(fd, header->sh_offset + header->sh_size - 1, &last, 1) && last == '\0');
}

/* An unreadable table becomes SHT_NULL in our copy of the headers, so that libelf never loads it.
 */
static bool count_readable_tables(struct elf_file *file)
{
    for (Elf_Scn *each = NULL; (each = elf_nextscn(file->libelf, each));) {
        Elf64_Shdr *header = elf64_getshdr(each);

        /* libelf would try to read all the headers again for each section. */
        if (!header)
            return false;
        file->table_bytes += BYTES_PER_SECTION;

        Elf64_Word type = header->sh_type;
        if (type != SHT_SYMTAB && type != SHT_DYNSYM && type != SHT_STRTAB)
            continue;
        if (is_readable_table(file->fd, header))
            file->table_bytes += header->sh_size;
        else
            header->sh_type = SHT_NULL;
        if (header->sh_type == SHT_DYNSYM)
            file->dynamic_symbols = each;
    }
    return true;
}

static const Elf64_Shdr *find_section(const struct elf_file *file, const char *name)
{
    size_t names;

    if (elf_getshdrstrndx(file->libelf, &names))
        return NULL;
    for (Elf_Scn *each = NULL; (each = elf_nextscn(file->libelf, each));) {
        const Elf64_Shdr *header = elf64_getshdr(each);
        const char *its_name = header ? elf_strptr(file->libelf, names, header->sh_name) : NULL;

        if (its_name && strcmp(its_name, name) == 0)
            return header;
    }
    return NULL;
}

struct elf_file *elf_file_open(int fd)
{
    struct elf_file *file = xcalloc(1, sizeof *file);
    Elf64_Ehdr header = {0};

    file->fd = fd;
    elf_version(EV_CURRENT);
    /* Not ELF_C_READ_MMAP: a file truncated under a mapping would end us with SIGBUS. */
    if (read_header(fd, &header) && read_segments(file, &header))
        file->libelf = elf_begin(fd, ELF_C_READ, NULL);
    if (!file->libelf || !count_readable_tables(file)) {
        elf_file_close(file);
        return NULL;
    }
    file->entry = header.e_entry;

    /* Some linkers leave this note outside every note segment. */
    const Elf64_Shdr *note = file->build_id[0] ? NULL : find_section(file, ".note.gnu.build-id");
    if (note)
        find_build_id(file, note->sh_offset, note->sh_size, note->sh_addralign);
    return file;
}

/* libelf reads only files that begin with their header. */
static struct elf_file *open_copy(int fd, off_t offset)
{
    struct stat status;

    if (fstat(fd, &status) || status.st_size - offset > APPENDED_BYTES_MAX)
        return NULL;

    int copy = memfd_create("appended", MFD_CLOEXEC);
    while (copy >= 0 && offset < status.st_size) {
        if (sendfile(copy, fd, &offset, status.st_size - offset) <= 0) {
            close(copy);
            return NULL;
        }
    }
    return elf_file_open(copy);
}

/* Linkers put the section headers last, and what is to be mapped must begin on a page. */
struct elf_file *elf_file_open_appended(const struct elf_file *outer, uint64_t *offset)
{
    Elf64_Ehdr header;
    char magic[SELFMAG];

    if (!read_header(outer->fd, &header) || !header.e_shoff)
        return NULL;

    uint64_t end = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
    for (*offset = round_up(end, PAGE_BYTES); *offset - end <= PADDING_BYTES_MAX;
         *offset += PAGE_BYTES) {
        if (read_at(outer->fd, *offset, magic, sizeof magic) && memcmp(magic, ELFMAG, SELFMAG) == 0)
            return open_copy(outer->fd, (off_t)*offset);
    }
    return NULL;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->libelf);
    descriptor_close_at(&file->fd);
    free(file->loads.items);
    free(file);
}

bool elf_file_section(const struct elf_file *file, const char *name, struct elf_section *section)
{
    const Elf64_Shdr *header = find_section(file, name);

    if (header)
        *section = (struct elf_section){.address = header->sh_addr, .size = header->sh_size};
    return header != NULL;
}

void *elf_file_copy_section(const struct elf_file *file, const char *name, size_t size_max,
                            size_t *size)
{
    const Elf64_Shdr *header = find_section(file, name);

    if (!header || header->sh_type == SHT_NOBITS || header->sh_size > size_max)
        return NULL;

    void *bytes = xcalloc(header->sh_size, 1);
    if (!read_at(file->fd, header->sh_offset, bytes, header->sh_size)) {
        free(bytes);
        return NULL;
    }
    *size = header->sh_size;
    return bytes;
}

/* Looks in the first table of that type for a definition whose address is not `*except`. */
static bool find_symbol(Elf *elf, Elf64_Word type, const char *name, const uint64_t *except,
                        uint64_t *address)
{
    const Elf64_Shdr *header = NULL;
    Elf_Scn *table = NULL;

    while ((table = elf_nextscn(elf, table)))
        if ((header = elf64_getshdr(table)) && header->sh_type == type)
            break;

    const Elf64_Shdr *strings = table ? elf64_getshdr(elf_getscn(elf, header->sh_link)) : NULL;
    if (!strings || strings->sh_type != SHT_STRTAB)
        return false;

    const Elf_Data *symbols = elf_getdata(table, NULL);
    const Elf_Data *names = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
    size_t name_size = strlen(name) + 1;
    if (!symbols || !symbols->d_buf || !names || !names->d_buf)
        return false;

    for (size_t i = 0; i < symbols->d_size / sizeof(Elf64_Sym); i++) {
        const Elf64_Sym *symbol = (const Elf64_Sym *)symbols->d_buf + i;

        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) == STT_FILE ||
            symbol->st_name + name_size > names->d_size || (except && symbol->st_value == *except))
            continue;
        if (memcmp((const char *)names->d_buf + symbol->st_name, name, name_size) == 0) {
            *address = symbol->st_value;
            return true;
        }
    }
    return false;
}

bool elf_file_symbol(const struct elf_file *file, const char *name, uint64_t *address)
{
    return find_symbol(file->libelf, SHT_SYMTAB, name, NULL, address) ||
           find_symbol(file->libelf, SHT_DYNSYM, name, NULL, address);
}

bool elf_file_dynamic_symbol(const struct elf_file *file, uint64_t index, uint64_t *value)
{
    const Elf_Data *table = elf_getdata(file->dynamic_symbols, NULL);
    const Elf64_Sym *symbols = table ? table->d_buf : NULL;

    if (!symbols || index >= table->d_size / sizeof *symbols ||
        symbols[index].st_shndx == SHN_UNDEF)
        return false;
    *value = symbols[index].st_value;
    return true;
}

bool elf_file_symbol_is_ambiguous(const struct elf_file *file, const char *name)
{
    uint64_t first, second;

    return elf_file_symbol(file, name, &first) &&
           find_symbol(file->libelf, SHT_SYMTAB, name, &first, &second);
}

const Elf64_Phdr *elf_file_load_at(const struct elf_file *file, uint64_t address)
{
    vec_each (load, &file->loads)
        if (address >= load->p_vaddr && address - load->p_vaddr < load->p_filesz)
            return load;
    return NULL;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    const Elf64_Phdr *load = elf_file_load_at(file, address);

    if (load)
        *offset = load->p_offset + (address - load->p_vaddr);
    return load != NULL;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *out, size_t size)
{
    const Elf64_Phdr *load = elf_file_load_at(file, address);

    return load && size <= load->p_filesz - (address - load->p_vaddr) &&
           read_at(file->fd, load->p_offset + (address - load->p_vaddr), out, size);
}
