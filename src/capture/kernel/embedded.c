#include "capture/kernel/embedded.h"

#include <stdint.h>
#include <string.h>
#include <zlib.h>

#include "base/memory.h"

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

#define EMBED(symbol, name)                                                         \
    __asm__(".pushsection .rodata\n" #symbol ":\n.incbin \"" BPF_DIRECTORY "/" name \
            ".bpf.o.gz\"\n" #symbol "_end:\n.popsection");                          \
    extern __attribute__((visibility("hidden"))) unsigned char symbol[], symbol##_end[];
#define X(name) EMBED(name##_plain, #name) EMBED(name##_recording, #name "-recording")
RUNTIMES(X)
EMBED(none, "none")
#undef X

static const struct {
    const char *name;
    unsigned char *start[2], *end[2]; /* by is_recording */
} files[] = {{"none", {none, none}, {none_end, none_end}},
#define X(name) {#name, {name##_plain, name##_recording}, {name##_plain_end, name##_recording_end}},
             RUNTIMES(X)};

const char *embedded_name(enum runtime_id runtime)
{
    return files[runtime].name;
}

void *embedded_unpack(enum runtime_id runtime, bool is_recording, size_t *size)
{
    unsigned char *start = files[runtime].start[is_recording],
                  *end = files[runtime].end[is_recording];
    z_stream stream = {.next_in = start, .avail_in = end - start};

    /* A gzip file ends with its unpacked size. */
    memcpy(&stream.avail_out, end - sizeof(uint32_t), sizeof(uint32_t));
    void *bytes = stream.next_out = xcalloc(1, stream.avail_out);
    inflateInit2(&stream, GZIP_WINDOW_BITS);
    inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    *size = stream.total_out;
    return bytes;
}
