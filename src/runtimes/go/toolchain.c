#include "runtimes/go/toolchain.h"

#include <string.h>

/* The path of the main package opens the module information, which follows the version. */
#define SOUGHT "path\tcmd/"
#define SOUGHT_WITHIN 256

/* A module of the user's could be called cmd too, but it would have a line that says so. */
#define MODULE_LINE "\nmod\t"

bool go_is_build_tool(const struct module *executable)
{
    struct elf_section section;
    char start[SOUGHT_WITHIN];

    if (!elf_file_section(executable->elf, ".go.buildinfo", &section))
        return false;

    size_t size = section.size < sizeof start ? section.size : sizeof start;

    return elf_file_read(executable->elf, section.address, start, size) &&
           memmem(start, size, SOUGHT, strlen(SOUGHT)) &&
           !memmem(start, size, MODULE_LINE, strlen(MODULE_LINE));
}
