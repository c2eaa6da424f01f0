#include "auth/credentials.h"

#include "base/base64.h"

static bool has_scheme(const char *header, const char *name, struct bytes *value) {
    if (!header)
        return false;
    size_t size = strcspn(header, " ");
    *value = bytes_trim(bytes_of_string(header + size));
    return bytes_is_nocase(bytes_of(header, size), name);
}

bool credentials_are_basic(const char *header) {
    struct bytes value;
    return has_scheme(header, "basic", &value);
}

bool credentials_are_bearer(const char *header, struct bytes *token) {
    return has_scheme(header, "bearer", token);
}

/* Arrow's Go client, and so the ADBC driver, leaves the padding off. */
static bool decode(struct buffer *out, struct bytes text) {
    struct buffer padded = {0};
    buffer_reserve(&padded, text.size + 3);
    buffer_add_bytes(&padded, text);
    buffer_add(&padded, "===", -text.size % 4);
    out->failed |= padded.failed;
    bool decoded = base64_decode(out, buffer_bytes(&padded));
    buffer_wipe(&padded);
    return decoded;
}

enum status credentials_parse(const char *header, struct credentials *out, struct error *err) {
    struct bytes value;
    if (!has_scheme(header, "basic", &value))
        return error_set(
            err, STATUS_UNAUTHENTICATED,
            "send a user name and password with Basic authentication, or a Bearer token");
    bool decoded = decode(&out->text, value);
    if (buffer_check(&out->text, err))
        return error_status(err);
    struct bytes text = buffer_bytes(&out->text);
    const uint8_t *colon = decoded && text.size > 0 ? memchr(text.data, ':', text.size) : NULL;
    if (!colon)
        return error_set(err, STATUS_UNAUTHENTICATED,
                         "the Basic credentials are not user:password in base64");
    out->name = bytes_of(text.data, (size_t)(colon - text.data));
    out->password = bytes_of(colon + 1, text.size - out->name.size - 1);
    return STATUS_OK;
}

void credentials_free(struct credentials *credentials) {
    buffer_wipe(&credentials->text);
}
