#include "runtimes/go/moduledata.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "runtimes/go/pclntab.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FUNCTIONS_MAX (4U << 20)
#define SEARCH_BYTES_MAX (256U << 20)
#define SEARCH_WORDS 2048

/* runtime.pcHeader, since 1.18. The tables are given as offsets from the header. */
struct pc_header {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, unused;
    uint64_t function_names, unit_files, file_names, pc_tables, functions;
};

/* The words of runtime.moduledata that have not moved since 1.18. A slice takes three. */
enum word {
    WORD_HEADER = 0,
    WORD_FUNCTION_NAMES = 1,
    WORD_UNIT_FILES = 4,
    WORD_FILE_NAMES = 7,
    WORD_PC_TABLES = 10,
    WORD_FUNCTIONS = 13,
    WORD_MIN_PC = 20,
    WORD_MAX_PC = 21,
    WORD_TEXT = 22,
    WORD_BSS = 28,
    WORD_FIRST_MOVING = 30,
    WORD_COUNT = WORD_FIRST_MOVING + GO_MOVING_WORDS,
};

static bool header_agrees(const struct pc_header *header, const uint64_t *words)
{
    uint64_t base = words[WORD_HEADER];

    return (header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) &&
           header->instruction_size == 1 && header->pointer_size == 8 &&
           header->function_count > 0 && header->function_count <= FUNCTIONS_MAX &&
           base + header->function_names == words[WORD_FUNCTION_NAMES] &&
           base + header->unit_files == words[WORD_UNIT_FILES] &&
           base + header->file_names == words[WORD_FILE_NAMES] &&
           base + header->pc_tables == words[WORD_PC_TABLES] &&
           base + header->functions == words[WORD_FUNCTIONS];
}

/* The check of runtime.moduledataverify1. */
static bool text_agrees(const struct go_moduledata *module, const uint64_t *words)
{
    uint64_t last_row = module->functions + module->function_count * sizeof(uint32_t[2]);
    uint32_t first, last;

    return go_image_read(module->image, module->functions, &first, sizeof first) &&
           go_image_read(module->image, last_row, &last, sizeof last) &&
           module->text.start + first == words[WORD_MIN_PC] &&
           module->text.start + last == words[WORD_MAX_PC];
}

static bool parse(struct go_image *image, uint64_t address, struct go_moduledata *module)
{
    uint64_t words[WORD_COUNT];
    struct pc_header header;

    if (!go_image_read_words(image, address, words, WORD_COUNT) ||
        !go_image_read(image, words[WORD_HEADER], &header, sizeof header) ||
        !header_agrees(&header, words))
        return false;

    *module = (struct go_moduledata){
        .elf = image->elf,
        .image = image,
        .has_start_lines = header.magic == MAGIC_1_20,
        .function_count = header.function_count,
        .function_names = words[WORD_FUNCTION_NAMES],
        .unit_files = words[WORD_UNIT_FILES],
        .file_names = words[WORD_FILE_NAMES],
        .pc_tables = words[WORD_PC_TABLES],
        .functions = words[WORD_FUNCTIONS],
        .text = {words[WORD_TEXT], words[WORD_MAX_PC]},
        .bss = {words[WORD_BSS], words[WORD_BSS + 1]},
    };
    memcpy(module->moving_words, words + WORD_FIRST_MOVING, sizeof module->moving_words);
    return text_agrees(module, words);
}

/* It opens with pointers to the header and to the function names, which come right after it. */
static bool may_start(const uint64_t *words)
{
    uint64_t distance = words[WORD_FUNCTION_NAMES] - words[WORD_HEADER];

    return distance >= sizeof(struct pc_header) && distance <= 2 * sizeof(struct pc_header);
}

static bool search_section(struct go_image *image, struct elf_section section,
                           struct go_moduledata *module)
{
    uint64_t words[SEARCH_WORDS];
    uint64_t total = MIN(section.size, SEARCH_BYTES_MAX) / 8;

    for (uint64_t done = 0; done + 1 < total; done += SEARCH_WORDS - 1) {
        size_t count = MIN(total - done, SEARCH_WORDS);
        uint64_t address = section.address + done * sizeof *words;

        if (!go_image_read_words(image, address, words, count))
            return false;
        for (size_t i = 0; i + 1 < count; i++)
            if (may_start(words + i) && parse(image, address + i * sizeof *words, module))
                return true;
    }
    return false;
}

/* Starting here finds the pclntab even where an external linker merged its section away. */
static bool search(struct go_image *image, struct go_moduledata *module)
{
    static const char *const homes[] = {".go.module" /* from 1.26 */, ".noptrdata"};
    struct elf_section section;

    for (size_t i = 0; i < ARRAY_SIZE(homes); i++)
        if (elf_file_section(image->elf, homes[i], &section) &&
            search_section(image, section, module))
            return true;
    return false;
}

int go_moduledata_find(struct go_image *image, struct go_moduledata *module, struct error *error)
{
    if (!search(image, module) && !(go_image_load_relocations(image) && search(image, module)))
        return fail(error, STATUS_NO_RUNTIME,
                    "its function table (pclntab) is missing or in an unknown format");
    for (size_t i = 0; i < GO_MOVING_WORDS; i++) {
        module->funcdata = module->moving_words[i];
        if (go_pclntab_funcdata_agrees(module))
            return 0;
    }
    return fail(error, STATUS_NO_RUNTIME,
                "no field of runtime.moduledata leads to the tables of inlined calls");
}
