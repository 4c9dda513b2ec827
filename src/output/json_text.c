#include "output/json_text.h"

#include "base/text.h"
#include "output/digits.h"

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

void json_text_header(FILE *out, const char *type)
{
    fprintf(out, "{\"schema\":1,\"type\":\"%s\"", type);
}

void json_text_key(FILE *out, char before, const char *key)
{
    putc_unlocked(before, out);
    putc_unlocked('"', out);
    fputs_unlocked(key, out);
    putc_unlocked('"', out);
    putc_unlocked(':', out);
}

void json_text_string(FILE *out, char before, const char *key, const char *bytes)
{
    json_text_key(out, before, key);
    json_text_write(out, bytes);
}

void json_text_bool(FILE *out, char before, const char *key, bool value)
{
    json_text_key(out, before, key);
    fputs_unlocked(value ? "true" : "false", out);
}

void json_text_integer(FILE *out, char before, const char *key, int64_t value)
{
    char digits[DIGITS_SIZE];

    json_text_key(out, before, key);
    fputs_unlocked(value < 0 ? "null" : digits_write(digits, value, 0), out);
}
