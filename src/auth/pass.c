/* A pass is "p1.", then in base64 four little-endian numbers of 8 bytes and their signature: the
 * user's id, the token's or 0, the login and the expiry. The signature covers the verifier too. */
#include "auth/pass.h"

#include <openssl/crypto.h>
#include <stdio.h>

#include "auth/audit.h"
#include "base/base64.h"
#include "base/clock.h"
#include "control/seal.h"

#define PREFIX "p1."
enum {
    NUMBER_SIZE = 8
};

/* With the signature. False if the user is gone. */
static bool spell(const struct control *control, const struct directory *directory,
                  const struct pass *pass, struct buffer *out) {
    const struct user_record *record = directory_user(directory, pass->user.id);
    if (!record)
        return false;
    buffer_add_le(out, (uint64_t)pass->user.id, NUMBER_SIZE);
    buffer_add_le(out, (uint64_t)pass->user.token, NUMBER_SIZE);
    buffer_add_le(out, pass->login, NUMBER_SIZE);
    buffer_add_le(out, (uint64_t)pass->expires_at, NUMBER_SIZE);
    size_t size = out->size;
    uint8_t signature[SIGNATURE_SIZE];
    buffer_add_string(out, record->verifier);
    out->failed |= !control_sign(control, "pass", buffer_bytes(out), signature);
    out->size = size;
    buffer_add(out, signature, sizeof signature);
    return true;
}

enum status pass_write(const struct control *control, const struct directory *directory,
                       const struct pass *pass, struct buffer *out, struct error *err) {
    struct buffer raw = {0};
    enum status status = directory_admit(directory, &pass->user, err);
    if (!status && spell(control, directory, pass, &raw) && !(status = buffer_check(&raw, err))) {
        buffer_add_string(out, PREFIX);
        base64_encode(out, buffer_bytes(&raw));
    }
    buffer_wipe(&raw);
    return status;
}

bool pass_is_meant(struct bytes text) {
    return text.size >= strlen(PREFIX) && memcmp(text.data, PREFIX, strlen(PREFIX)) == 0;
}

static bool is_genuine(const struct control *control, const struct directory *directory,
                       struct bytes raw, struct pass *out) {
    struct reader r = reader_of(raw);
    const struct user_record *record = directory_user(directory, (int64_t)read_le(&r, NUMBER_SIZE));
    struct pass pass = {record ? user_of(record) : (struct user){0}};
    pass.user.token = (int64_t)read_le(&r, NUMBER_SIZE);
    pass.login = read_le(&r, NUMBER_SIZE);
    pass.expires_at = (int64_t)read_le(&r, NUMBER_SIZE);
    struct buffer expected = {0};
    bool genuine = spell(control, directory, &pass, &expected) && !expected.failed &&
                   expected.size == raw.size &&
                   CRYPTO_memcmp(expected.data, raw.data, raw.size) == 0;
    buffer_wipe(&expected);
    if (genuine)
        *out = pass;
    return genuine;
}

enum status pass_read(struct control *control, struct bytes text, const char *address,
                      struct pass *out, struct error *err) {
    struct buffer raw = {0};
    struct pass pass = {0};
    const struct directory *directory = control_directory(control);
    bool good =
        pass_is_meant(text) &&
        base64_decode(&raw, bytes_of(text.data + strlen(PREFIX), text.size - strlen(PREFIX))) &&
        is_genuine(control, directory, buffer_bytes(&raw), &pass) &&
        pass.expires_at > clock_now() && directory_admit(directory, &pass.user, err) == STATUS_OK;
    directory_release(directory);
    buffer_wipe(&raw);
    (void)snprintf(pass.user.address, sizeof pass.user.address, "%s", address);
    if (good) {
        *out = pass;
        return STATUS_OK;
    }
    error_format(
        err, STATUS_UNAUTHENTICATED,
        "the handshake's token has expired, or the credentials have changed: sign in again");
    audit_write(&pass.user, "login", err, "with a token");
    return error_status(err);
}
