#include "serve/response.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "serve/page.h"

static const struct {
    enum http_code code;
    const char *phrase, *headers;
} codes[] = {
    {HTTP_FAILED, "Internal Server Error", ""},
    {HTTP_OK, "OK", ""},
    {HTTP_BAD_REQUEST, "Bad Request", ""},
    {HTTP_UNAUTHORIZED, "Unauthorized",
     "WWW-Authenticate: Bearer\r\nWWW-Authenticate: Basic realm=\"fiberprof\"\r\n"},
    {HTTP_FORBIDDEN, "Forbidden", ""},
    {HTTP_NOT_FOUND, "Not Found", ""},
    {HTTP_BAD_METHOD, "Method Not Allowed", "Allow: GET, HEAD\r\n"},
    {HTTP_TOO_MANY, "Too Many Requests", "Retry-After: 1\r\n"},
    {HTTP_TOO_LARGE, "Request Header Fields Too Large", ""},
    {HTTP_UNAVAILABLE, "Service Unavailable", "Retry-After: 1\r\n"},
};

static void write_head(FILE *out, enum http_code code, const char *content_type, size_t body_size)
{
    size_t at = ARRAY_SIZE(codes) - 1;

    while (at > 0 && codes[at].code != code)
        at--;
    /* With X-Go-Pprof, pprof shows the text of an error. */
    fprintf(out,
            "HTTP/1.1 %d %s\r\n%s%s"
            "Content-Type: %s\r\n"
            "Content-Length: %zu\r\n"
            "Connection: close\r\n"
            "Cache-Control: no-store\r\n"
            "X-Content-Type-Options: nosniff\r\n"
            "Cross-Origin-Resource-Policy: same-origin\r\n"
            "Content-Security-Policy: " PAGE_POLICY "\r\n\r\n",
            codes[at].code, codes[at].phrase, codes[at].headers,
            code == HTTP_OK ? "" : "X-Go-Pprof: 1\r\n", content_type, body_size);
}

struct packet *response_head(const char *content_type, size_t body_size)
{
    struct packet *packet = packet_new();

    write_head(packet->out, HTTP_OK, content_type, body_size);
    return packet_seal(packet);
}

struct packet *response_refusal(const struct refusal *refusal, bool is_head)
{
    struct packet *packet = packet_new();
    AUTO_FREE char *reason = text_printable(refusal->reason);

    write_head(packet->out, refusal->code, RESPONSE_TEXT, strlen(reason) + 1);
    if (!is_head)
        fprintf(packet->out, "%s\n", reason);
    return packet_seal(packet);
}
