#include "control/seal.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/base64.h"
#include "control/state.h"

#define VERSION "1:"
enum {
    NONCE_SIZE = 12,
    TAG_SIZE = 16,
    ITERATIONS = 50000, /* the secret may be a phrase that someone chose */
};

enum status control_unlock(struct control *control, struct bytes secret, struct error *err) {
    uint8_t salt[CONTROL_KEY_SIZE];
    if (control_key(control, "sealing salt", salt, err) != STATUS_OK)
        return error_status(err);
    return PKCS5_PBKDF2_HMAC((const char *)secret.data, (int)secret.size, salt, sizeof salt,
                             ITERATIONS, EVP_sha256(), sizeof control->sealing_key,
                             control->sealing_key)
               ? STATUS_OK
               : error_set(err, STATUS_INTERNAL, "OpenSSL cannot derive a key");
}

/* Sealing writes the tag, and opening checks it. */
static bool run_cipher(const struct control *control, const struct secret_record *record,
                       bool seals, const uint8_t *nonce, struct bytes in, uint8_t *out,
                       uint8_t *tag) {
    EVP_CIPHER_CTX *c = EVP_CIPHER_CTX_new();
    int size = 0;
    bool good =
        c && EVP_CipherInit_ex(c, EVP_aes_256_gcm(), NULL, control->sealing_key, nonce, seals) &&
        EVP_CipherUpdate(c, NULL, &size, (const uint8_t *)&record->user, sizeof record->user) &&
        EVP_CipherUpdate(c, NULL, &size, (const uint8_t *)record->name,
                         (int)strlen(record->name)) &&
        EVP_CipherUpdate(c, out, &size, in.data, (int)in.size) &&
        (seals || EVP_CIPHER_CTX_ctrl(c, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag)) &&
        EVP_CipherFinal_ex(c, out + in.size, &size) &&
        (!seals || EVP_CIPHER_CTX_ctrl(c, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(c);
    return good;
}

enum status control_seal(const struct control *control, const struct secret_record *record,
                         struct bytes plain, struct buffer *out, struct error *err) {
    struct buffer raw = {0};
    size_t size = NONCE_SIZE + plain.size + TAG_SIZE;
    uint8_t *at = buffer_reserve(&raw, size);
    if (!at)
        return error_no_memory(err);
    random_fill(at, NONCE_SIZE);
    bool good = run_cipher(control, record, true, at, plain, at + NONCE_SIZE, at + size - TAG_SIZE);
    if (good) {
        buffer_add_string(out, VERSION);
        base64_encode(out, bytes_of(at, size));
        (void)buffer_string(out);
    }
    buffer_free(&raw);
    return good ? buffer_check(out, err)
                : error_set(err, STATUS_INTERNAL, "OpenSSL cannot encrypt");
}

enum status control_unseal(const struct control *control, const struct secret_record *record,
                           struct buffer *out, struct error *err) {
    struct buffer raw = {0};
    bool good = strncmp(record->sealed, VERSION, strlen(VERSION)) == 0 &&
                base64_decode(&raw, bytes_of_string(record->sealed + strlen(VERSION))) &&
                raw.size >= NONCE_SIZE + TAG_SIZE;
    size_t size = good ? raw.size - NONCE_SIZE - TAG_SIZE : 0;
    uint8_t *plain = buffer_reserve(out, size);
    bool exhausted = raw.failed || !plain;
    good = good && !exhausted &&
           run_cipher(control, record, false, raw.data, bytes_of(raw.data + NONCE_SIZE, size),
                      plain, raw.data + NONCE_SIZE + size);
    buffer_free(&raw);
    if (exhausted)
        return error_no_memory(err);
    if (!good)
        return error_set(err, STATUS_CORRUPT, "a stored secret does not open with this secret key");
    out->size += size;
    return STATUS_OK;
}

bool control_sign(const struct control *control, const char *purpose, struct bytes message,
                  uint8_t out[SIGNATURE_SIZE]) {
    uint8_t key[SIGNATURE_SIZE];
    bool good = HMAC(EVP_sha256(), control->sealing_key, sizeof control->sealing_key,
                     (const uint8_t *)purpose, strlen(purpose), key, NULL) &&
                HMAC(EVP_sha256(), key, sizeof key, message.data, message.size, out, NULL);
    explicit_bzero(key, sizeof key);
    return good;
}
