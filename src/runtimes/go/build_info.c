#include "runtimes/go/build_info.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SECTION ".go.buildinfo"
#define MAGIC "\xff Go buildinf:"
#define FLAG_INLINE_STRINGS 2

/* As debug/buildinfo reads it. The version follows. */
struct header {
    char magic[sizeof MAGIC - 1];
    uint8_t pointer_size, flags;
    uint8_t unused[16];
};

bool go_build_info_present(const struct elf_file *elf)
{
    struct elf_section section;

    return elf_file_section(elf, SECTION, &section) ||
           elf_file_section(elf, ".gopclntab", &section);
}

/* A plugin exports a hash of each of its packages. Up to 1.19 the names had "go." for "go:". */
bool go_build_info_is_plugin(const struct elf_file *elf)
{
    struct elf_section section;
    uint64_t address;

    /* An old plugin has no build information, but all of Go's files have this. */
    return elf_file_section(elf, ".noptrdata", &section) &&
           (elf_file_symbol(elf, "go:link.pkghash.runtime", &address) ||
            elf_file_symbol(elf, "go.link.pkghash.runtime", &address));
}

bool go_version_parse(const char *text, struct go_version *version)
{
    const char *start = strstr(text, "go1.");

    if (!start || !isdigit((unsigned char)start[strlen("go1.")]))
        return false;

    const char *number = start + strlen("go");
    long minor = strtol(number + strlen("1."), NULL, 10);

    if (minor > 999)
        return false;
    version->minor = (int)minor;
    snprintf(version->text, sizeof version->text, "%.*s",
             (int)strspn(number, "0123456789.abcdefghijklmnopqrstuvwxyz"), number);
    return true;
}

bool go_build_info_version(const struct elf_file *elf, struct go_version *version)
{
    AUTO_FREE struct go_image *image = xcalloc(1, sizeof *image);
    struct elf_section section;
    struct header header;
    char text[128];

    image->elf = elf;
    return elf_file_section(elf, SECTION, &section) &&
           go_image_read(image, section.address, &header, sizeof header) &&
           memcmp(header.magic, MAGIC, sizeof header.magic) == 0 &&
           header.flags & FLAG_INLINE_STRINGS &&
           go_image_read_counted(image, section.address + sizeof header, text, sizeof text) &&
           go_version_parse(text, version);
}

bool go_is_build_tool(const struct module *executable)
{
    /* The module information, which follows the version, opens with the main package's path. */
    static const char path[] = "path\tcmd/";
    /* A module of the user's could be called cmd too, but it would have a line that says so. */
    static const char module[] = "\nmod\t";
    struct elf_section section;
    char start[256];

    if (!elf_file_section(executable->elf, SECTION, &section))
        return false;

    size_t size = MIN(section.size, sizeof start);

    return elf_file_read(executable->elf, section.address, start, size) &&
           memmem(start, size, path, strlen(path)) && !memmem(start, size, module, strlen(module));
}
