#include "app/admin.h"

#include "base/fs.h"
#include "base/logging.h"
#include "base/quote.h"

enum {
    GENERATED_PASSWORD_BYTES = 16 /* in hex, which no shell or URL needs quoted */
};

static enum status create_with_generated(struct auth *auth, const char *path, struct user *out,
                                         struct error *err) {
    uint8_t secret[GENERATED_PASSWORD_BYTES];
    struct buffer line = {0};
    random_fill(secret, sizeof secret);
    quote_hex(&line, bytes_of(secret, sizeof secret));
    buffer_add_byte(&line, '\n');
    /* The file first, so that no crash leaves an account whose password nobody knows. */
    enum status status = buffer_check(&line, err);
    if (status == STATUS_OK)
        status = fs_save(fs_system(), path, buffer_bytes(&line), err);
    if (status == STATUS_OK)
        status = auth_add_user(auth, ADMIN_NAME, bytes_trim(buffer_bytes(&line)), true, out, err);
    if (status == STATUS_OK)
        logging_info("admin_created", "created the user " ADMIN_NAME "; its password is in %s",
                     path);
    explicit_bzero(secret, sizeof secret);
    if (line.data)
        explicit_bzero(line.data, line.size);
    buffer_free(&line);
    return status;
}

static enum status create_with_given(struct auth *auth, const char *password, const char *path,
                                     struct user *out, struct error *err) {
    /* An interrupted first start may have saved a password that never took effect. */
    if (fs_remove(fs_system(), path, err) != STATUS_OK ||
        auth_add_user(auth, ADMIN_NAME, bytes_of_string(password), true, out, err) != STATUS_OK)
        return error_prefix(err, "--admin-password");
    logging_info("admin_created", "created the user " ADMIN_NAME " with the password given");
    return STATUS_OK;
}

static void warn_if_ignored(struct auth *auth, const char *password) {
    struct user user;
    struct error err;
    if (auth_check_password(auth, bytes_of_string(ADMIN_NAME), bytes_of_string(password), &user,
                            &err) == STATUS_UNAUTHENTICATED)
        logging_warning("admin_password_ignored",
                        "--admin-password applies only to the first start; " ADMIN_NAME
                        " keeps the password that it has");
}

enum status admin_ensure(struct control *control, struct auth *auth, const char *password,
                         const char *password_path, struct user *out, struct error *err) {
    enum status status = control_find_user(control, ADMIN_NAME, out, NULL, err);
    if (status == STATUS_NOT_FOUND)
        return password ? create_with_given(auth, password, password_path, out, err)
                        : create_with_generated(auth, password_path, out, err);
    if (status == STATUS_OK && password)
        warn_if_ignored(auth, password);
    return status;
}
