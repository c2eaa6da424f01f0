#include "protocols/http/cors.h"

#include <strings.h>

#include "auth/credentials.h"
#include "protocols/http/fields.h"

#define EXPOSED_HEADERS \
    "retry-after, x-retry-after-ms, x-weir-command, x-weir-row-count, x-boilstream-sse-version"

/* Takes the next item off the list; it is empty at the end. */
static struct bytes next_origin(const char **list) {
    const char *start = *list + strspn(*list, ", ");
    size_t size = strcspn(start, ", ");
    *list = start + size;
    return bytes_of(start, size);
}

/* As a browser spells it: scheme://host[:port], and nothing more. */
static bool is_origin(struct bytes text) {
    const uint8_t *mark = memmem(text.data, text.size, "://", 3), *end = text.data + text.size;
    if (!mark || mark == text.data || mark + 3 == end)
        return false;
    for (const uint8_t *c = mark + 3; c < end; c++)
        if (*c <= ' ' || *c > '~' || strchr("/?#@*", *c))
            return false;
    return true;
}

enum status cors_check_setting(const char *origins, struct error *err) {
    for (struct bytes item; origins && (item = next_origin(&origins)).size > 0;)
        if (!bytes_is(item, "*") && !is_origin(item))
            return error_set(err, STATUS_INVALID,
                             "\"%.*s\" is neither * nor an origin such as https://example.com, "
                             "which has no path and no final slash",
                             BYTES_ARG(item));
    return STATUS_OK;
}

/* The value for Access-Control-Allow-Origin, or NULL. */
static const char *allowance(const char *origins, const char *origin) {
    for (struct bytes item; origins && origin && (item = next_origin(&origins)).size > 0;) {
        if (bytes_is(item, "*"))
            return "*";
        if (bytes_is_nocase(item, origin))
            return origin;
    }
    return NULL;
}

/* Sec-Fetch-Site stays true behind a proxy that rewrites Host, but is sent to secure origins only.
 */
static bool is_same_origin(const struct exchange *exchange, const char *origin) {
    const char *site = exchange_header(exchange, "sec-fetch-site");
    if (site)
        return strcmp(site, "same-origin") == 0;
    const char *host = exchange_header(exchange, ":authority"), *named = strstr(origin, "://");
    if (!host)
        host = exchange_header(exchange, "host");
    return host && named && strcasecmp(named + 3, host) == 0;
}

/* A form's post needs no preflight, and the browser adds any password that it has cached. With any
 * other type a post is preflighted, which fails if the browser means to add one. */
static bool could_be_form_with_password(const struct exchange *exchange) {
    const char *type = exchange_header(exchange, "content-type");
    return strcmp(exchange_header(exchange, ":method"), "POST") == 0 &&
           credentials_are_basic(exchange_header(exchange, "authorization")) &&
           (!type || !strchr(type, '/') || strchr(type, ',') || media_is(type, "text/plain") ||
            media_is(type, "multipart/form-data") ||
            media_is(type, "application/x-www-form-urlencoded"));
}

enum status cors_admit(const char *origins, const struct exchange *exchange, struct error *err) {
    const char *origin = exchange_header(exchange, "origin");
    if (!origin || is_same_origin(exchange, origin))
        return STATUS_OK;
    if (!allowance(origins, origin))
        return error_set(err, STATUS_FORBIDDEN,
                         "pages from %s may not use this server: see --cors-origins", origin);
    if (could_be_form_with_password(exchange))
        return error_set(err, STATUS_FORBIDDEN,
                         "a page from another origin must send a Bearer token, or with a password "
                         "a Content-Type that no form can send, such as " MEDIA_SQL);
    return STATUS_OK;
}

bool cors_is_preflight(const struct exchange *exchange) {
    return strcmp(exchange_header(exchange, ":method"), "OPTIONS") == 0 &&
           exchange_header(exchange, "origin") &&
           exchange_header(exchange, "access-control-request-method");
}

size_t cors_headers(const char *origins, const struct exchange *exchange,
                    struct header out[CORS_MAX_HEADERS]) {
    if (!origins)
        return 0;
    size_t count = 0;
    out[count++] = (struct header){"vary", "origin"};
    const char *allowed = allowance(origins, exchange_header(exchange, "origin"));
    if (allowed) {
        out[count++] = (struct header){"access-control-allow-origin", allowed};
        out[count++] = (struct header){"access-control-expose-headers", EXPOSED_HEADERS};
    }
    return count;
}
