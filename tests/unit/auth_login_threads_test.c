#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "auth/auth.h"
#include "auth/issue.h"
#include "auth/pass.h"
#include "auth/scram_message.h"
#include "auth/throttle.h"
#include "base/base64.h"
#include "base/logging.h"

#define TEXT bytes_of_string

static char path[] = "/tmp/weir-auth-XXXXXX";
static struct control *control;
static struct auth *auth;
static struct user ada, user;
static struct error err;

#define HOST "192.0.2.1:1234"
#define CLAIM(name, password) (&(struct claim){name, password, HOST})

static enum status add_user(const char *name, const char *password, enum role role,
                            struct user *out, struct error *why) {
    struct user_record record = {.tenant = DEFAULT_TENANT, .name = name, .role = role};
    return auth_add_user(control, record, TEXT(password), out, why);
}

static int set_up(void **state) {
    (void)state;
    logging_configure(LOGGING_ERROR, false);
    close(mkstemp(path));
    return control_open(path, &control, &err) || auth_create(control, &auth, &err) ||
           add_user("ada", "pencil", ROLE_SUPERUSER, &ada, &err) ||
           add_user("a,b=c", "pen", ROLE_MEMBER, &user, &err);
}

static int tear_down(void **state) {
    (void)state;
    auth_destroy(auth);
    control_close(control);
    return unlink(path);
}

static void restart(void) {
    auth_destroy(auth);
    assert_int_equal(auth_create(control, &auth, &err), STATUS_OK);
}

/* The example exchange of RFC 7677, section 3. */
#define RFC_NONCE "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define RFC_SALT "W22ZaJ0SNY7soEsUEjb6gQ=="
#define RFC_FINAL "c=biws,r=" RFC_NONCE ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="

static void the_published_exchange_verifies(void **state) {
    (void)state;
    struct verifier made = {.iterations = 4096}, stored;
    struct buffer text = {0};
    assert_true(scram_decode(TEXT(RFC_SALT), made.salt, sizeof made.salt));
    assert_int_equal(verifier_derive(&made, TEXT("pencil"), &err), STATUS_OK);
    verifier_format(&text, &made);
    for (size_t size = 0; size <= text.size; size++)
        assert_int_equal(verifier_parse(bytes_of(text.data, size), &stored, &err),
                         size == text.size ? STATUS_OK : STATUS_CORRUPT);

    struct scram_final final;
    for (size_t size = 0; size <= strlen(RFC_FINAL); size++)
        assert_int_equal(scram_parse_final(bytes_of(RFC_FINAL, size), &final, &err),
                         size == strlen(RFC_FINAL) ? STATUS_OK : STATUS_MALFORMED);
    const char *transcript =
        "n=user,r=rOprNGfwEbeRWgbNEkqO,r=" RFC_NONCE ",s=" RFC_SALT ",i=4096,c=biws,r=" RFC_NONCE;
    bool matches;
    uint8_t signature[VERIFIER_KEY_SIZE];
    assert_int_equal(
        verifier_check_proof(&stored, TEXT(transcript), final.proof, &matches, signature, &err),
        STATUS_OK);
    assert_true(matches);
    text.size = 0;
    base64_encode(&text, bytes_of(signature, sizeof signature));
    assert_string_equal(buffer_string(&text), "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    buffer_free(&text);
}

/* A client, whose fields choose how it behaves. */
struct login {
    const char *name, *password;
    const char *bare, *binding, *nonce; /* each NULL for what a good client sends */
    uint8_t salt[VERIFIER_SALT_SIZE];   /* as the server gave it */
};

static void add_proof(struct buffer *final, const struct login *login, struct bytes transcript) {
    uint8_t salted[32], key[32], stored[32], proof[32];
    PKCS5_PBKDF2_HMAC(login->password, -1, login->salt, sizeof login->salt, VERIFIER_ITERATIONS,
                      EVP_sha256(), 32, salted);
    HMAC(EVP_sha256(), salted, 32, (const uint8_t *)"Client Key", 10, key, NULL);
    HMAC(EVP_sha256(), SHA256(key, 32, stored), 32, transcript.data, transcript.size, proof, NULL);
    for (size_t i = 0; i < 32; i++)
        proof[i] ^= key[i];
    buffer_add_string(final, ",p=");
    base64_encode(final, bytes_of(proof, 32));
}

static enum status sign_in(struct login *login) {
    struct buffer first = {0}, reply = {0}, final = {0}, transcript = {0};
    struct scram *scram;
    buffer_printf(&first, "n,,%s", login->bare ? login->bare : "n=,r=abc");
    assert_int_equal(
        scram_begin(auth, login->name, HOST, NULL, buffer_bytes(&first), &reply, &scram, &err),
        STATUS_OK);

    struct reader r = reader_of(buffer_bytes(&reply));
    struct bytes nonce = scram_read_until(&r, ',');
    read_bytes(&r, 2);
    assert_true(scram_decode(scram_read_until(&r, ','), login->salt, sizeof login->salt));
    assert_true(bytes_is(read_bytes(&r, r.left), "i=4096"));
    buffer_printf(&final, "c=%s,", login->binding ? login->binding : "biws");
    buffer_add_bytes(&final, login->nonce ? TEXT(login->nonce) : nonce);
    buffer_printf(&transcript, "%s,%s,%s", buffer_string(&first) + 3, buffer_string(&reply),
                  buffer_string(&final));
    add_proof(&final, login, buffer_bytes(&transcript));

    reply.size = 0;
    enum status status = scram_finish(scram, buffer_bytes(&final), &reply, &user, &err);
    assert_int_equal(reply.size > 0, status == STATUS_OK);
    struct error again;
    assert_int_equal(scram_finish(scram, buffer_bytes(&final), &reply, &user, &again),
                     STATUS_MALFORMED);
    scram_destroy(scram);
    buffer_free(&first);
    buffer_free(&reply);
    buffer_free(&final);
    buffer_free(&transcript);
    return status;
}

#define SIGN_IN(...) sign_in(&(struct login){__VA_ARGS__})

static void scram_admits_only_a_faithful_proof(void **state) {
    (void)state;
    assert_int_equal(SIGN_IN("ada", "pencil", "n=ignored,r=abc,x=extension"), STATUS_OK);
    assert_true(user.id == ada.id && user.role == ROLE_SUPERUSER);
    assert_int_equal(SIGN_IN(NULL, "pen", "n=a=2Cb=3Dc,r=abc"), STATUS_OK);
    assert_string_equal(user.name, "a,b=c");
    assert_int_equal(SIGN_IN("ada", "pen"), STATUS_UNAUTHENTICATED);
    assert_int_equal(SIGN_IN("ada", "pencil", .nonce = "r=abc"), STATUS_MALFORMED);
    assert_int_equal(SIGN_IN("ada", "pencil", .binding = "eSws"), STATUS_MALFORMED);
}

static void an_unknown_user_looks_like_a_known_one(void **state) {
    (void)state;
    struct login before = {"bob", "x"}, after = before, other = {"eve", "x"};
    assert_int_equal(sign_in(&before), STATUS_UNAUTHENTICATED);
    assert_string_equal(err.message, "password authentication failed for user \"bob\"");
    assert_int_equal(SIGN_IN("ada", "x"), STATUS_UNAUTHENTICATED);
    assert_string_equal(err.message, "password authentication failed for user \"ada\"");
    restart();
    assert_int_equal(sign_in(&after), STATUS_UNAUTHENTICATED);
    assert_int_equal(sign_in(&other), STATUS_UNAUTHENTICATED);
    assert_memory_equal(before.salt, after.salt, sizeof before.salt);
    assert_memory_not_equal(before.salt, other.salt, sizeof before.salt);
}

static enum status begin(struct bytes first) {
    struct buffer reply = {0};
    struct scram *scram = NULL;
    enum status status = scram_begin(auth, NULL, HOST, NULL, first, &reply, &scram, &err);
    scram_destroy(scram);
    buffer_free(&reply);
    return status;
}

static void first_messages_are_checked(void **state) {
    (void)state;
    const char *shortest = "y,,n=ada,r=a";
    for (size_t size = 0; size <= strlen(shortest); size++)
        assert_int_equal(begin(bytes_of(shortest, size)),
                         size == strlen(shortest) ? STATUS_OK : STATUS_MALFORMED);
    assert_int_equal(begin(TEXT("n,,n=a=2,r=a")), STATUS_MALFORMED);
    assert_int_equal(begin(TEXT("n,,n=ada,r=a b")), STATUS_MALFORMED);
    assert_int_equal(begin(TEXT("p=tls-unique,,n=ada,r=a")), STATUS_UNSUPPORTED);
    assert_int_equal(begin(TEXT("n,a=root,n=ada,r=a")), STATUS_UNSUPPORTED);
    assert_int_equal(begin(TEXT("n,,m=x,n=ada,r=a")), STATUS_UNSUPPORTED);
    static const char huge[SCRAM_MAX_MESSAGE_SIZE + 1];
    assert_int_equal(begin(bytes_of(huge, sizeof huge)), STATUS_TOO_LARGE);
}

static void only_a_correct_password_is_recalled(void **state) {
    (void)state;
    restart();
    assert_false(auth_recall_password(auth, CLAIM(TEXT("ada"), TEXT("pencil")), &user));
    assert_int_equal(auth_check_password(auth, CLAIM(TEXT("ada"), TEXT("pencil")), &user, &err),
                     STATUS_OK);
    user = (struct user){0};
    assert_true(auth_recall_password(auth, CLAIM(TEXT("ada"), TEXT("pencil")), &user));
    assert_int_equal(user.id, ada.id);

    const struct bytes wrong[][2] = {
        {TEXT("ada"), TEXT("pen")},
        {TEXT("ada"), TEXT("")},
        {TEXT("adap"), TEXT("encil")},
        {TEXT("ADA"), TEXT("pencil")},
        {bytes_of("ada\0x", 5), TEXT("pencil")},
        {TEXT("ada"), bytes_of("pencil\0", 7)},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(auth_check_password(auth, CLAIM(wrong[i][0], wrong[i][1]), &user, &err),
                         STATUS_UNAUTHENTICATED);
        assert_false(auth_recall_password(auth, CLAIM(wrong[i][0], wrong[i][1]), &user));
    }
    assert_int_equal(add_user("new", "", ROLE_MEMBER, &user, &err), STATUS_INVALID);
}

static enum status check(const char *name, const char *password, const char *address) {
    return auth_check_password(auth, &(struct claim){TEXT(name), TEXT(password), address}, &user,
                               &err);
}

static void guesses_are_throttled_whether_or_not_the_user_exists(void **state) {
    (void)state;
    restart();
    assert_int_equal(check("ada", "pencil", HOST), STATUS_OK);
    const char *names[] = {"ada", "nobody"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int allowed = 0;
        while (allowed < 100 * THROTTLE_BURST &&
               check(names[i], "x", HOST) == STATUS_UNAUTHENTICATED)
            allowed++;
        assert_int_equal(err.status, STATUS_BUSY);
        assert_true(allowed >= THROTTLE_BURST);
    }
    assert_int_equal(check("ada", "pencil", "192.0.2.2:1234"), STATUS_OK);
    assert_int_equal(check("a,b=c", "pen", HOST), STATUS_OK);
}

static void the_throttle_forgives_one_failure_in_each_interval(void **state) {
    (void)state;
    static struct throttle throttle;
    struct throttle_slot *slot = throttle_find(&throttle, TEXT("ada"), "[2001:db8::1]:1");
    assert_ptr_equal(slot, throttle_find(&throttle, TEXT("ada"), "[2001:db8::2]:2"));
    assert_ptr_not_equal(slot, throttle_find(&throttle, TEXT("ada"), "[2001:db8:1::1]:1"));
    int64_t now = 1000 * THROTTLE_INTERVAL;
    for (int i = 0; i < THROTTLE_BURST; i++) {
        assert_true(throttle_allows(slot, now));
        throttle_count_failure(slot, now);
    }
    assert_false(throttle_allows(slot, now + THROTTLE_INTERVAL - 1));
    assert_true(throttle_allows(slot, now + THROTTLE_INTERVAL));
    throttle_count_failure(slot, now + THROTTLE_INTERVAL);
    assert_false(throttle_allows(slot, now + THROTTLE_INTERVAL));
}

static void a_login_token_is_a_password_until_the_real_one_changes(void **state) {
    (void)state;
    restart();
    struct user cy;
    char login[AUTH_TOKEN_SIZE + 1], ingest[AUTH_TOKEN_SIZE + 1], expired[AUTH_TOKEN_SIZE + 1];
    assert_int_equal(add_user("cy", "old", ROLE_MEMBER, &cy, &err), STATUS_OK);
    struct token_record record = {.user = cy.id, .catalog = "", .expires_at = INT64_MAX};
    assert_int_equal(auth_issue_token(control, &record, ingest, &err), STATUS_OK);
    record.purpose = PURPOSE_LOGIN;
    assert_int_equal(auth_issue_token(control, &record, login, &err), STATUS_OK);
    assert_int_equal(SIGN_IN("cy", login), STATUS_OK);
    assert_true(user.id == cy.id && user.token == record.id);
    record.expires_at = clock_now();
    assert_int_equal(auth_issue_token(control, &record, expired, &err), STATUS_OK);
    assert_int_equal(SIGN_IN("cy", expired), STATUS_UNAUTHENTICATED);
    assert_int_equal(SIGN_IN("cy", ingest), STATUS_UNAUTHENTICATED);
    assert_int_equal(SIGN_IN("ada", login), STATUS_UNAUTHENTICATED);
    assert_int_equal(check("ada", login, HOST), STATUS_UNAUTHENTICATED);
    assert_int_equal(check("cy", "old", HOST), STATUS_OK);

    struct buffer verifier = {0};
    assert_int_equal(auth_make_verifier(TEXT("new"), &verifier, &err), STATUS_OK);
    struct user_change change = {buffer_string(&verifier)};
    assert_int_equal(control_change_user(control, cy.id, change, &err), STATUS_OK);
    buffer_free(&verifier);
    assert_false(auth_recall_password(auth, CLAIM(TEXT("cy"), TEXT("old")), &user));
    assert_int_equal(check("cy", "old", HOST), STATUS_UNAUTHENTICATED);
    assert_int_equal(auth_check_token(auth, TEXT(login), HOST, &user, &err),
                     STATUS_UNAUTHENTICATED);
    assert_int_equal(auth_check_token(auth, TEXT(ingest), HOST, &user, &err), STATUS_OK);
}

static enum status use_pass(const struct directory *directory, const struct user *holder) {
    struct pass pass = {*holder, 1, INT64_MAX};
    struct buffer text = {0};
    assert_int_equal(pass_write(control, directory, &pass, &text, &err), STATUS_OK);
    enum status status = pass_read(control, buffer_bytes(&text), HOST, &pass, &err);
    buffer_free(&text);
    return status;
}

static void a_login_that_races_with_a_new_password_gets_no_lasting_pass(void **state) {
    (void)state;
    struct user di;
    assert_int_equal(add_user("di", "old", ROLE_MEMBER, &di, &err), STATUS_OK);
    const struct directory *before = control_directory(control);
    assert_int_equal(use_pass(before, &di), STATUS_OK);
    struct buffer verifier = {0};
    assert_int_equal(auth_make_verifier(TEXT("new"), &verifier, &err), STATUS_OK);
    struct user_change change = {buffer_string(&verifier)};
    assert_int_equal(control_change_user(control, di.id, change, &err), STATUS_OK);
    assert_int_equal(use_pass(before, &di), STATUS_UNAUTHENTICATED);
    buffer_free(&verifier);
    directory_release(before);
}

/* Returns its name if all went well, since cmocka's assertions belong to the main thread. */
static void *join_and_sign_in(void *name) {
    struct user added, found;
    struct error own;
    bool good = add_user(name, name, ROLE_MEMBER, &added, &own) == STATUS_OK;
    for (int i = 0; good && i < 200; i++)
        good =
            auth_check_password(auth, CLAIM(TEXT(name), TEXT(name)), &found, &own) == STATUS_OK &&
            found.id == added.id &&
            auth_check_password(auth, CLAIM(TEXT("ada"), TEXT("pencil")), &found, &own) ==
                STATUS_OK &&
            found.id == ada.id;
    return good ? name : NULL;
}

static void threads_each_get_their_own_user(void **state) {
    (void)state;
    char *names[] = {"one", "two", "three", "four"};
    pthread_t threads[COUNT_OF(names)];
    restart();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, join_and_sign_in, names[i]), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_ptr_equal(result, names[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_published_exchange_verifies),
        cmocka_unit_test(scram_admits_only_a_faithful_proof),
        cmocka_unit_test(an_unknown_user_looks_like_a_known_one),
        cmocka_unit_test(first_messages_are_checked),
        cmocka_unit_test(only_a_correct_password_is_recalled),
        cmocka_unit_test(guesses_are_throttled_whether_or_not_the_user_exists),
        cmocka_unit_test(the_throttle_forgives_one_failure_in_each_interval),
        cmocka_unit_test(a_login_token_is_a_password_until_the_real_one_changes),
        cmocka_unit_test(a_login_that_races_with_a_new_password_gets_no_lasting_pass),
        cmocka_unit_test(threads_each_get_their_own_user),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
