/* The words of an HTTP response. A connection carries one, and is then closed. */
#pragma once

#include "serve/packet.h"
#include "serve/request.h"

#define RESPONSE_TEXT "text/plain; charset=utf-8"

struct packet *response_head(const char *content_type, size_t body_size);

/* The head, and the reason as a line of text unless `is_head`. */
struct packet *response_refusal(const struct refusal *refusal, bool is_head);
