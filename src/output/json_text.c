#include "output/json_text.h"

#include "base/text.h"

void json_text_write(FILE *out, const char *bytes)
{
    if (!bytes) {
        fputs("null", out);
        return;
    }
    putc_unlocked('"', out);
    while (*bytes) {
        uint32_t code;
        size_t length = text_decode(bytes, &code);

        if (length == 0)
            fputs("\\ufffd", out);
        else if (text_steers_terminal(code))
            fprintf(out, "\\u%04x", code);
        else if (code == '"' || code == '\\')
            fprintf(out, "\\%c", *bytes);
        else
            fwrite_unlocked(bytes, 1, length, out);
        bytes += length ?: 1;
    }
    putc_unlocked('"', out);
}
