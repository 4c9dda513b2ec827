/* Operands are in AT&T syntax, as in -4@-20(%rbp). */
#include "runtimes/usdt/operand.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define NAME_BYTES_MAX 1024

static const char bad_syntax[] = "it is not a general register, a constant or a plain address";

enum width {
    QUAD,
    LONG,
    WORD,
    LOW_BYTE,
    HIGH_BYTE,
    WIDTH_COUNT
};

/* In the order of struct pt_regs. */
static const char *const register_names[][WIDTH_COUNT] = {
    {"r15", "r15d", "r15w", "r15b"},
    {"r14", "r14d", "r14w", "r14b"},
    {"r13", "r13d", "r13w", "r13b"},
    {"r12", "r12d", "r12w", "r12b"},
    {"rbp", "ebp", "bp", "bpl"},
    {"rbx", "ebx", "bx", "bl", "bh"},
    {"r11", "r11d", "r11w", "r11b"},
    {"r10", "r10d", "r10w", "r10b"},
    {"r9", "r9d", "r9w", "r9b"},
    {"r8", "r8d", "r8w", "r8b"},
    {"rax", "eax", "ax", "al", "ah"},
    {"rcx", "ecx", "cx", "cl", "ch"},
    {"rdx", "edx", "dx", "dl", "dh"},
    {"rsi", "esi", "si", "sil"},
    {"rdi", "edi", "di", "dil"},
    {NULL}, /* orig_ax */
    {"rip"},
    {NULL}, /* cs */
    {NULL}, /* flags */
    {"rsp", "esp", "sp", "spl"},
};

struct usdt_register {
    uint8_t word; /* its row in `register_names` */
    uint8_t size;
    uint8_t shift;
    bool is_program_counter;
};

struct parser {
    const char *cursor;
    const struct module *module;
    struct usdt_operand *operand;
    bool has_symbol;
};

static bool accept(struct parser *parser, char expected)
{
    if (*parser->cursor != expected)
        return false;
    parser->cursor++;
    return true;
}

static bool take_number(struct parser *parser, uint64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)*parser->cursor))
        return false;
    errno = 0;
    *number = strtoull(parser->cursor, &end, 0);
    parser->cursor = end;
    return errno == 0;
}

static bool take_name(struct parser *parser, char name[NAME_BYTES_MAX])
{
    size_t length = 0;

    while (length < NAME_BYTES_MAX - 1 && *parser->cursor &&
           (isalnum((unsigned char)*parser->cursor) || strchr("_.$", *parser->cursor)))
        name[length++] = *parser->cursor++;
    name[length] = '\0';
    return length > 0;
}

static bool take_register(struct parser *parser, struct usdt_register *out)
{
    static const uint8_t sizes[WIDTH_COUNT] = {8, 4, 2, 1, 1};
    char name[NAME_BYTES_MAX];

    if (!accept(parser, '%') || !take_name(parser, name))
        return false;
    for (size_t word = 0; word < ARRAY_SIZE(register_names); word++) {
        for (enum width width = QUAD; width < WIDTH_COUNT; width++) {
            if (!register_names[word][width] || strcmp(register_names[word][width], name) != 0)
                continue;
            *out = (struct usdt_register){
                .word = word,
                .size = sizes[width],
                .shift = width == HIGH_BYTE ? 8 : 0,
                .is_program_counter = strcmp(name, "rip") == 0,
            };
            return true;
        }
    }
    return false;
}

static bool is_size(uint64_t number)
{
    return number == 1 || number == 2 || number == 4 || number == 8;
}

/* Without a size, an operand is a whole unsigned word. */
static const char *take_size(struct parser *parser)
{
    size_t length = strspn(parser->cursor, "-0123456789f");
    uint64_t size;

    parser->operand->size = sizeof(uint64_t);
    if (length == 0 || parser->cursor[length] != '@')
        return NULL;
    parser->operand->is_signed = accept(parser, '-');
    if (!take_number(parser, &size) || !is_size(size) || !accept(parser, '@'))
        return "it is not an integer of 1, 2, 4 or 8 bytes";
    parser->operand->size = size;
    return NULL;
}

static const char *take_symbol(struct parser *parser, uint64_t *address)
{
    const struct elf_file *file = parser->module->elf;
    char name[NAME_BYTES_MAX];

    /* What follows an "@" asks the linker for a table entry or a thread-local offset. */
    if (parser->has_symbol || !take_name(parser, name) || *parser->cursor == '@')
        return bad_syntax;
    if (!elf_file_symbol(file, name, address))
        return "its symbol is not in the file's symbol table";
    if (elf_file_symbol_is_ambiguous(file, name))
        return "the file has several symbols of that name";
    *address += parser->module->bias;
    parser->has_symbol = true;
    return NULL;
}

/* Numbers and at most one symbol: sym+8, 8+sym, -20. */
static const char *take_sum(struct parser *parser)
{
    uint64_t sum = 0;

    do {
        bool is_negative = accept(parser, '-');
        const char *why = NULL;
        uint64_t term = 0;

        if (isdigit((unsigned char)*parser->cursor) || is_negative)
            why = take_number(parser, &term) ? NULL : bad_syntax;
        else
            why = take_symbol(parser, &term);
        if (why)
            return why;
        sum += is_negative ? -term : term;
    } while (accept(parser, '+') || *parser->cursor == '-');
    parser->operand->constant = (int64_t)sum;
    return NULL;
}

static const char *take_plain_register(struct parser *parser)
{
    struct usdt_operand *operand = parser->operand;
    struct usdt_register reg;

    if (!take_register(parser, &reg) || reg.is_program_counter)
        return bad_syntax;
    operand->base = reg.word;
    operand->base_shift = reg.shift;
    /* Beyond the register's own width lie bits of something else. */
    if (reg.size < operand->size)
        operand->size = reg.size;
    return NULL;
}

/* (base), (base,index), (base,index,scale) or (,index,scale), after the bracket. */
static bool take_address_registers(struct parser *parser)
{
    struct usdt_operand *operand = parser->operand;
    struct usdt_register reg;
    uint64_t scale = 1;

    if (*parser->cursor != ',') {
        if (!take_register(parser, &reg) || reg.size != sizeof(uint64_t))
            return false;
        /* sym(%rip) is the symbol's own address. A bare number would count from an instruction
         * that was never assembled. */
        if (reg.is_program_counter)
            return parser->has_symbol && accept(parser, ')');
        operand->base = reg.word;
    }
    if (accept(parser, ',')) {
        if (!take_register(parser, &reg) || reg.size != sizeof(uint64_t) || reg.is_program_counter)
            return false;
        if (accept(parser, ',') && (!take_number(parser, &scale) || !is_size(scale)))
            return false;
        operand->index = reg.word;
        operand->scale_log2 = __builtin_ctzll(scale);
    }
    return accept(parser, ')');
}

static const char *take_address(struct parser *parser)
{
    const char *why = *parser->cursor == '(' ? NULL : take_sum(parser);

    parser->operand->in_memory = true;
    if (why)
        return why;
    if (accept(parser, '('))
        return take_address_registers(parser) ? NULL : bad_syntax;
    /* A bare number is how Intel syntax writes a constant, so it could mean either. */
    return parser->has_symbol ? NULL : bad_syntax;
}

const char *usdt_operand_parse(const char *text, const struct module *module,
                               struct usdt_operand *operand)
{
    struct parser parser = {.cursor = text, .module = module, .operand = operand};

    memset(operand, 0, sizeof *operand);
    operand->base = operand->index = USDT_NO_REGISTER;

    const char *why = take_size(&parser);
    if (why)
        return why;
    if (*parser.cursor == '%')
        why = take_plain_register(&parser);
    else if (accept(&parser, '$'))
        why = take_sum(&parser);
    else
        why = take_address(&parser);
    return !why && *parser.cursor ? bad_syntax : why;
}

/* Not the longer nops: some kernels refuse them, and some turn them into a call that overwrites
 * the red zone. */
bool usdt_is_nop(const struct elf_file *file, uint64_t address)
{
    uint8_t opcode;

    return elf_file_read(file, address, &opcode, sizeof opcode) && opcode == 0x90;
}
