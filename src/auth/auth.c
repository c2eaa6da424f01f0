#include "auth/auth.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "auth/account.h"
#include "auth/audit.h"
#include "auth/issue.h"
#include "base/logging.h"
#include "base/metrics.h"

METRIC(accepted, METRIC_COUNTER, "weir_password_checks_total{result=\"accepted\"}",
       "Passwords and SCRAM proofs checked in full, not counting those recalled.");
METRIC(refused, METRIC_COUNTER, "weir_password_checks_total{result=\"refused\"}",
       "Passwords and SCRAM proofs checked in full, not counting those recalled.");
METRIC(throttled, METRIC_COUNTER, "weir_logins_throttled_total",
       "Logins refused unchecked, after too many failures.");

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
    struct fingerprint ways[MEMORY_WAYS];
    size_t added; /* the oldest way is replaced */
};

struct auth {
    struct control *control;
    EVP_MD *sha256; /* fetched once: looking it up costs more than hashing a password with it */
    /* Stored, or a restart would change the salts of unknown users and give them away. */
    uint8_t decoy_key[CONTROL_KEY_SIZE];
    uint8_t memory_key[VERIFIER_KEY_SIZE];
    struct throttle throttle;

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
    throttle_init(&auth->throttle);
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

/* By exact name; NULL if there is none that is enabled. */
static const struct user_record *find_user(const struct directory *directory, struct bytes name) {
    char spelled[CONTROL_MAX_NAME_SIZE + 1];
    (void)snprintf(spelled, sizeof spelled, "%.*s", BYTES_ARG(name));
    const struct user_record *record = directory_user_named(directory, spelled);
    return record && !record->disabled && bytes_is(name, record->name) ? record : NULL;
}

static struct user arrive(const struct user_record *record, int64_t token, const char *address) {
    struct user user = record ? user_of(record) : (struct user){0};
    user.token = token;
    (void)snprintf(user.address, sizeof user.address, "%s", address);
    return user;
}

/* ---- Tokens. ---- */

static bool find_token(const struct directory *directory, struct bytes text, const char *address,
                       struct user *out) {
    uint8_t hash[TOKEN_HASH_SIZE];
    const struct token_record *token =
        auth_hash_token(text, hash) ? directory_token_hashed(directory, hash) : NULL;
    if (!token)
        return false;
    struct error why;
    *out = arrive(directory_user(directory, token->user), token->id, address);
    return directory_admit(directory, out, &why) == STATUS_OK;
}

enum status auth_check_token(struct auth *auth, struct bytes token, const char *address,
                             struct user *out, struct error *err) {
    struct user user = arrive(NULL, 0, address);
    const struct directory *directory = control_directory(auth->control);
    bool good = find_token(directory, token, address, &user);
    directory_release(directory);
    if (good) {
        *out = user;
        return STATUS_OK;
    }
    error_format(err, STATUS_UNAUTHENTICATED, "the token is unknown, expired or dropped");
    audit_write(&user, "login", err, "with a token");
    return error_status(err);
}

enum status auth_check_general(struct auth *auth, const struct user *user, struct error *err) {
    if (!user->token)
        return STATUS_OK;
    const struct directory *directory = control_directory(auth->control);
    const struct token_record *token = directory_token(directory, user->token);
    bool for_login = token && token->purpose == PURPOSE_LOGIN;
    directory_release(directory);
    if (for_login)
        return STATUS_OK;
    return error_set(err, STATUS_FORBIDDEN,
                     "this token is for one table: here, use a password or a login token");
}

/* ---- Accounts. ---- */

static enum status find_account(struct auth *auth, const struct directory *directory,
                                struct bytes name, const char *address, struct account *out,
                                struct error *err) {
    *out = (struct account){.exists = find_user(directory, name),
                            .user = arrive(NULL, 0, address),
                            .throttle = throttle_find(&auth->throttle, name, address)};
    (void)snprintf(out->user.name, sizeof out->user.name, "%.*s", BYTES_ARG(name));
    enum status status = verifier_decoy(auth->decoy_key, name, &out->verifier, err);
    /* A disabled user keeps their salt, or its change would give them away. */
    const struct user_record *named = directory_user_named(directory, out->user.name);
    if (status != STATUS_OK || !named || !bytes_is(name, named->name))
        return status;
    out->user = arrive(named, 0, address);
    return verifier_parse(bytes_of_string(named->verifier), &out->verifier, err);
}

enum status account_find(struct auth *auth, struct bytes name, const char *address,
                         struct account *out, struct error *err) {
    const struct directory *directory = control_directory(auth->control);
    enum status status = find_account(auth, directory, name, address, out, err);
    directory_release(directory);
    return status;
}

static enum status refuse(const struct account *account, struct error *err) {
    /* An unknown name may be a password typed into the wrong field, so none is recorded. */
    struct user known = account->user.id ? account->user : arrive(NULL, 0, account->user.address);
    struct error why;
    error_format(&why, err->status, "%s",
                 err->status == STATUS_BUSY ? "too many failures"
                 : account->exists          ? "wrong password"
                 : account->user.id         ? "disabled user"
                                            : "unknown user");
    audit_write(&known, "login", &why, "with a password");
    return error_status(err);
}

enum status account_check_throttle(const struct account *account, struct error *err) {
    if (throttle_allows(account->throttle, clock_steady()))
        return STATUS_OK;
    metric_add(&throttled, 1);
    error_format(err, STATUS_BUSY,
                 "too many failed logins as \"%s\" from this address: try again in a second",
                 account->user.name);
    return refuse(account, err);
}

enum status account_check_proof(struct auth *auth, struct account *account, struct bytes transcript,
                                const uint8_t proof[VERIFIER_KEY_SIZE], bool *matches,
                                uint8_t signature[VERIFIER_KEY_SIZE], struct error *err) {
    enum status status =
        verifier_check_proof(&account->verifier, transcript, proof, matches, signature, err);
    const struct directory *directory = control_directory(auth->control);
    /* The exchange may have begun before the password was changed. */
    const struct user_record *record = directory_user(directory, account->user.id);
    struct verifier other;
    *matches = *matches && record &&
               !verifier_parse(bytes_of_string(record->verifier), &other, err) &&
               memcmp(other.stored_key, account->verifier.stored_key, VERIFIER_KEY_SIZE) == 0;
    for (size_t i = 0; status == STATUS_OK && !*matches && i < directory->token_count; i++) {
        const struct token_record *token = &directory->tokens[i];
        if (token->user != account->user.id || token->purpose != PURPOSE_LOGIN)
            continue;
        status = verifier_parse(bytes_of_string(token->verifier), &other, err);
        if (status == STATUS_OK)
            status = verifier_check_proof(&other, transcript, proof, matches, signature, err);
        account->user.token = *matches ? token->id : 0;
    }
    struct error why;
    *matches = *matches && directory_admit(directory, &account->user, &why) == STATUS_OK;
    directory_release(directory);
    return status;
}

enum status account_admit(const struct account *account, bool matched, struct user *out,
                          struct error *err) {
    if (account->exists && matched) {
        metric_add(&accepted, 1);
        audit_write(&account->user, "login", NULL, "with a %s",
                    account->user.token ? "token" : "password");
        *out = account->user;
        return STATUS_OK;
    }
    metric_add(&refused, 1);
    throttle_count_failure(account->throttle, clock_steady());
    if (account->exists)
        logging_warning("login_refused", "wrong password for user \"%s\"", account->user.name);
    else
        logging_warning("login_refused", "unknown user");
    error_format(err, STATUS_UNAUTHENTICATED, "password authentication failed for user \"%s\"",
                 account->user.name);
    return refuse(account, err);
}

/* ---- Passwords, and the memory of those that were right. ---- */

/* It covers the verifier, so a new password leaves the old one's unreachable. */
static bool take_fingerprint(const struct auth *auth, const struct user_record *record,
                             struct bytes password, struct fingerprint *out) {
    if (!record || !auth_is_password(password))
        return false;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool computed = hash && EVP_DigestInit_ex(hash, auth->sha256, NULL) &&
                    EVP_DigestUpdate(hash, auth->memory_key, sizeof auth->memory_key) &&
                    EVP_DigestUpdate(hash, record->verifier, strlen(record->verifier) + 1) &&
                    EVP_DigestUpdate(hash, password.data, password.size) &&
                    EVP_DigestFinal_ex(hash, out->bytes, NULL);
    EVP_MD_CTX_free(hash);
    return computed;
}

/* Whether it was there already. */
static bool look_up(struct auth *auth, const struct fingerprint *fingerprint, bool add) {
    struct memory_set *set =
        &auth->memory[(fingerprint->bytes[0] | fingerprint->bytes[1] << 8) % MEMORY_SETS];
    bool found = false;
    pthread_mutex_lock(&auth->mutex);
    for (size_t i = 0; i < MIN(set->added, MEMORY_WAYS); i++)
        found |= CRYPTO_memcmp(&set->ways[i], fingerprint, sizeof *fingerprint) == 0;
    if (add && !found)
        set->ways[set->added++ % MEMORY_WAYS] = *fingerprint;
    pthread_mutex_unlock(&auth->mutex);
    return found;
}

static bool is_own_token(const struct directory *directory, const struct claim *claim,
                         struct user *out) {
    struct user user;
    bool own = find_token(directory, claim->password, claim->address, &user) &&
               (claim->takes_any_token || bytes_is(claim->name, user.name));
    if (own)
        *out = user;
    return own;
}

static bool is_remembered(struct auth *auth, const struct directory *directory,
                          const struct claim *claim, struct user *out) {
    const struct user_record *record = find_user(directory, claim->name);
    struct fingerprint fingerprint;
    bool found = take_fingerprint(auth, record, claim->password, &fingerprint) &&
                 look_up(auth, &fingerprint, false);
    if (found)
        *out = arrive(record, 0, claim->address);
    return found;
}

/* A miss is counted as a failure only once it has been hashed. Until then it makes its slot
 * suspect, and the memory silent, or guesses could be tried here as fast as they arrive. */
bool auth_recall_password(struct auth *auth, const struct claim *claim, struct user *out) {
    struct throttle_slot *slot = throttle_find(&auth->throttle, claim->name, claim->address);
    int64_t now = clock_steady();
    const struct directory *directory = control_directory(auth->control);
    bool found = is_own_token(directory, claim, out);
    if (!found && slot->suspect_until <= now && throttle_allows(slot, now) &&
        !(found = is_remembered(auth, directory, claim, out)))
        slot->suspect_until = now + THROTTLE_INTERVAL;
    directory_release(directory);
    return found;
}

static enum status hash_password(struct auth *auth, const struct user_record *record,
                                 const struct account *account, struct bytes password,
                                 struct user *out, struct error *err) {
    bool matched = false;
    if ((auth_is_password(password) &&
         verifier_check_password(&account->verifier, password, &matched, err) != STATUS_OK) ||
        account_admit(account, matched, out, err) != STATUS_OK)
        return error_status(err);
    struct fingerprint fingerprint;
    if (take_fingerprint(auth, record, password, &fingerprint))
        (void)look_up(auth, &fingerprint, true);
    account->throttle->suspect_until = 0;
    return STATUS_OK;
}

enum status auth_check_password(struct auth *auth, const struct claim *claim, struct user *out,
                                struct error *err) {
    const struct directory *directory = control_directory(auth->control);
    struct account account;
    enum status status = find_account(auth, directory, claim->name, claim->address, &account, err);
    bool settled = status != STATUS_OK || is_own_token(directory, claim, out);
    if (!settled)
        status = account_check_throttle(&account, err);
    /* Requests that queued behind the first with these credentials need not hash them again. */
    if (!settled && status == STATUS_OK && !is_remembered(auth, directory, claim, out))
        status = hash_password(auth, find_user(directory, claim->name), &account, claim->password,
                               out, err);
    OPENSSL_cleanse(&account, sizeof account);
    directory_release(directory);
    return status;
}
