#include "serve/request_read.h"

#include <libwebsockets.h>

#define FETCH_SITE "sec-fetch-site:"

static bool copy(struct lws *socket, enum lws_token_indexes header, char *out, size_t size)
{
    return lws_hdr_copy(socket, out, (int)size, header) >= 0;
}

static bool copy_parameters(struct lws *socket, struct request *request)
{
    for (int i = 0; lws_hdr_fragment_length(socket, WSI_TOKEN_HTTP_URI_ARGS, i) > 0; i++) {
        if (i == REQUEST_PARAMETERS_MAX ||
            lws_hdr_copy_fragment(socket, request->parameters[i], REQUEST_VALUE_SIZE,
                                  WSI_TOKEN_HTTP_URI_ARGS, i) < 0)
            return false;
        request->parameter_count++;
    }
    return true;
}

bool request_read(struct lws *socket, const char *upgrade, struct request *request,
                  struct refusal *refusal)
{
    *request = (struct request){
        .is_get = lws_hdr_total_length(socket, WSI_TOKEN_GET_URI) > 0,
        .is_head = lws_hdr_total_length(socket, WSI_TOKEN_HEAD_URI) > 0,
        .wants_websocket = upgrade != NULL,
    };
    if (!request->is_get && !request->is_head)
        return request_refuse(refusal, HTTP_BAD_METHOD, "only GET and HEAD are served");
    if (upgrade && (strcasecmp(upgrade, "websocket") != 0 || !request->is_get))
        return request_refuse(refusal, HTTP_BAD_REQUEST,
                              "the only upgrade is a GET to websocket; use HTTP/1.1");
    if (lws_hdr_custom_copy(socket, request->fetch_site, sizeof request->fetch_site, FETCH_SITE,
                            sizeof FETCH_SITE - 1) < 0)
        request->fetch_site[0] = '\0';
    if (copy(socket, request->is_get ? WSI_TOKEN_GET_URI : WSI_TOKEN_HEAD_URI, request->path,
             sizeof request->path) &&
        copy(socket, WSI_TOKEN_HOST, request->host, sizeof request->host) &&
        copy(socket, WSI_TOKEN_ORIGIN, request->origin, sizeof request->origin) &&
        copy(socket, WSI_TOKEN_HTTP_AUTHORIZATION, request->authorization,
             sizeof request->authorization) &&
        copy_parameters(socket, request))
        return true;
    return request_refuse(refusal, HTTP_TOO_LARGE,
                          "a header or the URL is too long, or has over %d parameters",
                          REQUEST_PARAMETERS_MAX);
}
