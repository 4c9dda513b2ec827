#include "arch/x86/code.h"
#include "runtimes/tokio/uses.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"

#define OPCODE_LEA 0x8d
#define OPCODE_INDIRECT 0xff
#define MODRM_FROM_IP 0x05
#define MODRM_REGISTER 0x38
#define MODRM_CALL 0x10
#define MODRM_JUMP 0x20

struct scan {
    const struct tokio_image *image;
    unsigned kinds;
    tokio_reference_visit *visit;
    void *context;
};

static int32_t operand_at(const uint8_t *bytes)
{
    int32_t operand;

    memcpy(&operand, bytes, sizeof operand);
    return operand;
}

/* Of the instruction that would begin with this opcode. */
static inline void examine(const struct scan *scan, const uint8_t *at, uint64_t address)
{
    bool is_direct = *at == X86_OPCODE_CALL || *at == X86_OPCODE_JUMP;
    unsigned modrm = at[1], before = is_direct ? 1 : 2;

    if (!is_direct && (modrm & ~MODRM_REGISTER) != MODRM_FROM_IP)
        return;

    uint64_t place = address + before;
    uint64_t target = place + sizeof(int32_t) + (uint64_t)operand_at(at + before);
    unsigned operation = modrm & MODRM_REGISTER;

    if (*at == OPCODE_LEA)
        scan->visit(TOKIO_TAKES_ADDRESS, place, target, scan->context);
    else if (is_direct ? tokio_image_is_code(scan->image, target)
                       : (operation == MODRM_CALL || operation == MODRM_JUMP) &&
                             tokio_image_read(scan->image, target, &target, sizeof target))
        scan->visit(TOKIO_CALLS, place, target, scan->context);
}

static void find_references(const uint8_t *bytes, size_t size, uint64_t address, void *context)
{
    static const uint8_t opcodes[] = {OPCODE_LEA, X86_OPCODE_CALL, X86_OPCODE_JUMP,
                                      OPCODE_INDIRECT};
    const struct scan *scan = context;

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        if (!(scan->kinds & (opcodes[i] == OPCODE_LEA ? TOKIO_TAKES_ADDRESS : TOKIO_CALLS)))
            continue;
        for (const uint8_t *at = bytes; (at = memchr(at, opcodes[i], bytes + size - at)); at++)
            examine(scan, at, address + (at - bytes));
    }
}

void tokio_each_reference(const struct tokio_image *image, struct elf_section code, unsigned kinds,
                          tokio_reference_visit *visit, void *context)
{
    tokio_image_scan(image, code, find_references, &(struct scan){image, kinds, visit, context});
}

struct search {
    const uint64_t *targets;
    size_t count;
    tokio_use_visit *visit;
    void *context;
};

static int compare_addresses(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return COMPARE(left, right);
}

static void visit_if_wanted(enum tokio_reference kind, uint64_t place, uint64_t target,
                            void *context)
{
    const struct search *search = context;

    (void)kind;
    if (target >= search->targets[0] && target <= search->targets[search->count - 1] &&
        bsearch(&target, search->targets, search->count, sizeof target, compare_addresses))
        search->visit(place, target, search->context);
}

static void find_absolute(const uint8_t *bytes, size_t size, uint64_t address, void *search)
{
    for (size_t at = 0; at < size; at++)
        visit_if_wanted(TOKIO_TAKES_ADDRESS, address + at, operand_at(bytes + at), search);
}

void tokio_each_use(const struct tokio_image *image, const uint64_t *targets, size_t count,
                    tokio_use_visit *visit, void *context)
{
    struct search search = {targets, count, visit, context};

    if (count)
        tokio_each_reference(image, image->text, TOKIO_TAKES_ADDRESS, visit_if_wanted, &search);
    if (count && image->is_fixed)
        tokio_image_scan(image, image->text, find_absolute, &search);
}
