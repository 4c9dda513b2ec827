#include "runtimes/tokio/x86_decoder.h"

#include <stdlib.h>
#include <sys/param.h>

#include "target/elf/symbol_tables.h"

#define DECODED_BYTES_MAX (128U << 20)

void tokio_decoder_close(struct tokio_decoder *decoder)
{
    if (decoder)
        x86_code_free(&decoder->code);
    free(decoder);
}

const struct x86_disassembly *tokio_image_instruction(const struct tokio_image *image,
                                                      uint64_t address)
{
    struct x86_disassembly *slot =
        &image->decoder->instructions[address % TOKIO_CACHED_INSTRUCTIONS];
    uint8_t bytes[INSTRUCTION_BYTES_MAX];
    size_t size = MIN(sizeof bytes, image->text.address + image->text.size - address);

    if ((slot->instruction.size && slot->instruction.address == address) ||
        (tokio_image_is_code(image, address) && tokio_image_read(image, address, bytes, size) &&
         x86_disassemble(bytes, size, address, slot)))
        return slot;
    slot->instruction.size = 0;
    return NULL;
}

bool tokio_image_is_spent(const struct tokio_image *image)
{
    return image->decoder->decoded_bytes > DECODED_BYTES_MAX;
}

const struct x86_instruction *tokio_image_decode(const struct tokio_image *image, uint64_t address,
                                                 x86_code *code)
{
    struct tokio_decoder *decoder = image->decoder;
    struct elf_section function;

    *code = (x86_code){0};
    if (address - decoder->function.address >= decoder->function.size) {
        if (tokio_image_is_spent(image) ||
            !symbol_tables_function_at(image->file, address, &function))
            return NULL;
        decoder->function = function;
        decoder->decoded_bytes += function.size;
        x86_code_free(&decoder->code);
        decoder->code = x86_decode_range(image->file, function.address, function.size);
    }
    *code = decoder->code;
    return x86_instruction_around(code, address);
}

tokio_callees tokio_image_callees(const struct tokio_image *image, uint64_t function)
{
    tokio_callees callees = {0};
    x86_code code;

    tokio_image_decode(image, function, &code);
    vec_each (at, &code) {
        uint64_t callee = at->first.value;

        if ((at->operation == X86_CALL || at->operation == X86_JUMP) &&
            (at->first.kind == X86_OPERAND_CONSTANT ||
             (at->first.kind == X86_OPERAND_GLOBAL &&
              tokio_image_read(image, callee, &callee, sizeof callee))))
            *vec_push(&callees) = callee;
    }
    return callees;
}
