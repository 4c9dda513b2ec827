#include "runtimes/go/code.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "arch/x86/code.h"

#define CHUNK_BYTES (64U << 10)
#define TEXT_BYTES_MAX (512U << 20)
#define FOUND_MAX 4096
#define CALLS_MAX (1U << 17)
#define CLOSURES_IN_FUNCTION_MAX 256
#define FILTER_SIZE 16384
#define OPCODE_LEA 0x8d
#define MODRM_MASK 0xc7 /* all but the register */
#define MODRM_RELATIVE 0x05

/* The address that a 32-bit displacement leads to, if it ends its instruction. */
static uint64_t destination(const uint8_t *displacement, uint64_t address)
{
    int32_t distance;

    memcpy(&distance, displacement, sizeof distance);
    return address + sizeof distance + distance;
}

static bool holds(const go_addresses *addresses, uint64_t address)
{
    vec_each (each, addresses)
        if (*each == address)
            return true;
    return false;
}

static void add(go_addresses *addresses, uint64_t address)
{
    if (addresses->count < FOUND_MAX && !holds(addresses, address))
        *vec_push(addresses) = address;
}

/* Functions are aligned to 16 bytes or more. */
static size_t filter_index(uint64_t address)
{
    return address / 16 % FILTER_SIZE;
}

void go_code_find_callers(const struct go_moduledata *module, const go_addresses *callees,
                          go_addresses *callers)
{
    uint64_t end = MIN(module->text.end, module->text.start + TEXT_BYTES_MAX);
    uint8_t *bytes = xcalloc(CHUNK_BYTES + sizeof(int32_t), 1);
    bool may_be_callee[FILTER_SIZE] = {0};
    struct go_function caller;
    size_t calls = 0;

    vec_each (callee, callees)
        may_be_callee[filter_index(*callee)] = true;
    for (uint64_t start = module->text.start; start < end; start += CHUNK_BYTES) {
        size_t size = MIN(end - start, CHUNK_BYTES + sizeof(int32_t));
        const uint8_t *at = bytes, *last = bytes + MIN(size, CHUNK_BYTES);

        if (!go_image_read(module->image, start, bytes, size))
            break;
        for (; (at = memchr(at, X86_OPCODE_CALL, last - at)); at++) {
            uint64_t address = start + (at - bytes), callee = destination(at + 1, address + 1);

            if (may_be_callee[filter_index(callee)] && calls++ < CALLS_MAX &&
                holds(callees, callee) && go_pclntab_function_at(module, address, &caller))
                add(callers, caller.entry);
        }
    }
    free(bytes);
}

void go_code_find_closures(const struct go_moduledata *module, const struct go_function *function,
                           go_addresses *closures)
{
    size_t size = MIN(function->end - function->entry, CHUNK_BYTES);
    uint8_t *bytes = xcalloc(size + 1, 1);
    struct go_function closure;
    size_t count = 0;

    if (!go_image_read(module->image, function->entry, bytes, size))
        size = 0;
    for (size_t i = 2; i + sizeof(int32_t) <= size; i++) {
        uint64_t address = destination(bytes + i, function->entry + i);

        if (bytes[i - 2] == OPCODE_LEA && (bytes[i - 1] & MODRM_MASK) == MODRM_RELATIVE &&
            go_pclntab_function_at(module, address, &closure) && closure.entry == address &&
            count++ < CLOSURES_IN_FUNCTION_MAX)
            add(closures, address);
    }
    free(bytes);
}
