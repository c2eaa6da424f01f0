#include "auth/auth.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "auth/account.h"
#include "base/logging.h"
#include "base/metrics.h"

METRIC(accepted, METRIC_COUNTER, "weir_password_checks_total{result=\"accepted\"}",
       "Passwords and SCRAM proofs checked in full, not counting those recalled.");
METRIC(refused, METRIC_COUNTER, "weir_password_checks_total{result=\"refused\"}",
       "Passwords and SCRAM proofs checked in full, not counting those recalled.");

_Static_assert((int)CONTROL_KEY_SIZE == (int)VERIFIER_KEY_SIZE, "the decoy key is an HMAC key");

/* HTTP sends the password with every request, so successes are remembered: as a keyed hash, in a
 * set-associative table that only a correct password can add to. */
enum {
    MEMORY_SETS = 1024,
    MEMORY_WAYS = 4,
};

struct fingerprint {
    uint8_t bytes[VERIFIER_KEY_SIZE];
};

struct memory_set {
    struct {
        struct fingerprint fingerprint;
        struct user user;
    } ways[MEMORY_WAYS];
    size_t added; /* the oldest way is replaced */
};

struct auth {
    struct control *control;
    EVP_MD *sha256; /* fetched once: looking it up costs more than hashing a password with it */
    /* Stored, or a restart would change the salts of unknown users and give them away. */
    uint8_t decoy_key[CONTROL_KEY_SIZE];
    uint8_t memory_key[VERIFIER_KEY_SIZE];

    pthread_mutex_t mutex; /* guards the rest */
    struct memory_set memory[MEMORY_SETS];
};

enum status auth_create(struct control *control, struct auth **out, struct error *err) {
    struct auth *auth = calloc(1, sizeof *auth);
    if (!auth)
        return error_no_memory(err);
    auth->control = control;
    pthread_mutex_init(&auth->mutex, NULL);
    random_fill(auth->memory_key, sizeof auth->memory_key);
    auth->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    enum status status = auth->sha256 ? control_key(control, "decoy salts", auth->decoy_key, err)
                                      : error_set(err, STATUS_INTERNAL, "OpenSSL has no SHA-256");
    if (status == STATUS_OK)
        *out = auth;
    else
        auth_destroy(auth);
    return status;
}

void auth_destroy(struct auth *auth) {
    if (!auth)
        return;
    EVP_MD_free(auth->sha256);
    pthread_mutex_destroy(&auth->mutex);
    OPENSSL_cleanse(auth, sizeof *auth);
    free(auth);
}

/* HMAC pads its key with zeros, so a password would also match with zero bytes appended. */
static bool is_password(struct bytes password) {
    return password.size > 0 && password.size <= AUTH_MAX_PASSWORD_SIZE &&
           !memchr(password.data, 0, password.size);
}

static bool is_name(struct bytes name) {
    return name.size > 0 && name.size <= CONTROL_MAX_NAME_SIZE && !memchr(name.data, 0, name.size);
}

enum status auth_add_user(struct auth *auth, const char *name, struct bytes password,
                          bool administrator, struct user *out, struct error *err) {
    if (!is_password(password))
        return error_set(err, STATUS_INVALID, "a password must have 1 to %d bytes, none of them 0",
                         AUTH_MAX_PASSWORD_SIZE);
    struct verifier verifier = {.iterations = VERIFIER_ITERATIONS};
    random_fill(verifier.salt, sizeof verifier.salt);
    if (verifier_derive(&verifier, password, err) != STATUS_OK)
        return error_status(err);
    struct buffer text = {0};
    verifier_format(&text, &verifier);
    const char *stored = buffer_string(&text);
    enum status status =
        text.failed ? error_no_memory(err)
                    : control_add_user(auth->control, name, stored, administrator, out, err);
    buffer_free(&text);
    return status;
}

enum status account_find(struct auth *auth, struct bytes name, struct account *out,
                         struct error *err) {
    char spelled[CONTROL_MAX_NAME_SIZE + 1];
    snprintf(spelled, sizeof spelled, "%.*s", BYTES_ARG(name));
    *out = (struct account){0};
    memcpy(out->user.name, spelled, strlen(spelled));
    enum status status = verifier_decoy(auth->decoy_key, name, &out->verifier, err);
    if (status != STATUS_OK || !is_name(name))
        return status;

    char *stored = NULL;
    status = control_find_user(auth->control, spelled, &out->user, &stored, err);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? STATUS_OK : status;
    out->exists = true;
    status = verifier_parse(bytes_of_string(stored), &out->verifier, err);
    free(stored);
    return status;
}

enum status account_admit(const struct account *account, bool matched, struct user *out,
                          struct error *err) {
    if (account->exists && matched) {
        metric_add(&accepted, 1);
        *out = account->user;
        return STATUS_OK;
    }
    metric_add(&refused, 1);
    /* An unknown name may be a password typed into the wrong field. */
    if (account->exists)
        logging_warning("login_refused", "wrong password for user \"%s\"", account->user.name);
    else
        logging_warning("login_refused", "unknown user");
    return error_set(err, STATUS_UNAUTHENTICATED, "password authentication failed for user \"%s\"",
                     account->user.name);
}

static bool take_fingerprint(const struct auth *auth, struct bytes name, struct bytes password,
                             struct fingerprint *out) {
    if (!is_name(name) || !is_password(password))
        return false;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool computed = hash && EVP_DigestInit_ex(hash, auth->sha256, NULL) &&
                    EVP_DigestUpdate(hash, auth->memory_key, sizeof auth->memory_key) &&
                    EVP_DigestUpdate(hash, name.data, name.size) &&
                    EVP_DigestUpdate(hash, "", 1) && /* a zero byte, which no name holds */
                    EVP_DigestUpdate(hash, password.data, password.size) &&
                    EVP_DigestFinal_ex(hash, out->bytes, NULL);
    EVP_MD_CTX_free(hash);
    return computed;
}

static struct memory_set *set_of(struct auth *auth, const struct fingerprint *fingerprint) {
    return &auth->memory[(fingerprint->bytes[0] | fingerprint->bytes[1] << 8) % MEMORY_SETS];
}

/* Under the mutex. */
static const struct user *find_in(const struct memory_set *set,
                                  const struct fingerprint *fingerprint) {
    for (size_t i = 0; i < MIN(set->added, MEMORY_WAYS); i++)
        if (CRYPTO_memcmp(&set->ways[i].fingerprint, fingerprint, sizeof *fingerprint) == 0)
            return &set->ways[i].user;
    return NULL;
}

static void remember(struct auth *auth, struct bytes name, struct bytes password,
                     const struct user *user) {
    struct fingerprint fingerprint;
    if (!take_fingerprint(auth, name, password, &fingerprint))
        return;
    struct memory_set *set = set_of(auth, &fingerprint);
    pthread_mutex_lock(&auth->mutex);
    if (!find_in(set, &fingerprint)) {
        size_t way = set->added++ % MEMORY_WAYS;
        set->ways[way].fingerprint = fingerprint;
        set->ways[way].user = *user;
    }
    pthread_mutex_unlock(&auth->mutex);
}

bool auth_recall_password(struct auth *auth, struct bytes name, struct bytes password,
                          struct user *out) {
    struct fingerprint fingerprint;
    if (!take_fingerprint(auth, name, password, &fingerprint))
        return false;
    pthread_mutex_lock(&auth->mutex);
    const struct user *found = find_in(set_of(auth, &fingerprint), &fingerprint);
    if (found)
        *out = *found;
    pthread_mutex_unlock(&auth->mutex);
    return found != NULL;
}

enum status auth_check_password(struct auth *auth, struct bytes name, struct bytes password,
                                struct user *out, struct error *err) {
    /* Requests that queued behind the first with these credentials need not hash them again. */
    if (auth_recall_password(auth, name, password, out))
        return STATUS_OK;
    struct account account;
    bool matched = false;
    enum status status = account_find(auth, name, &account, err);
    if (status == STATUS_OK && is_password(password))
        status = verifier_check_password(&account.verifier, password, &matched, err);
    if (status == STATUS_OK)
        status = account_admit(&account, matched, out, err);
    if (status == STATUS_OK)
        remember(auth, name, password, out);
    OPENSSL_cleanse(&account, sizeof account);
    return status;
}
