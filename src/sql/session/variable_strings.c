/* The string variables whose values have a grammar of their own. */
#include <ctype.h>
#include <strings.h>

#include "sql/session/variable.h"
#include "sql/syntax/token.h"

/* The order only decides how PostgreSQL reads dates such as 01/02/03, which Weir never guesses. */
enum status spell_date_style(const char *text, const struct user *user, struct buffer *out,
                             struct error *err) {
    (void)user;
    const char *order = "MDY";
    struct bytes rest = bytes_of_string(text);
    for (struct token word; (word = token_next(&rest)).kind != TOKEN_END;) {
        if (TOKEN_IS_ANY(word, "SQL", "Postgres", "German"))
            return error_set(err, STATUS_UNSUPPORTED,
                             "DateStyle cannot be set to \"%.64s\": dates are always written in "
                             "the ISO style",
                             text);
        if (TOKEN_IS_ANY(word, "DMY", "Euro", "European"))
            order = "DMY";
        else if (token_is(word, "YMD"))
            order = "YMD";
        else if (!TOKEN_IS_ANY(word, ",", "ISO", "MDY", "US", "NonEuro", "NonEuropean", "DEFAULT"))
            return error_set(err, STATUS_INVALID,
                             "invalid value for parameter \"DateStyle\": \"%.64s\"", text);
    }
    buffer_printf(out, "ISO, %s", order);
    return STATUS_OK;
}

/* SQL_ASCII asks for no conversion, which is what UTF8 gets. */
enum status spell_encoding(const char *text, const struct user *user, struct buffer *out,
                           struct error *err) {
    (void)user;
    char letters[16] = "";
    for (size_t i = 0, size = 0; text[i] && size < sizeof letters - 1; i++)
        if (isalnum((unsigned char)text[i]))
            letters[size++] = text[i];
    if (strcasecmp(letters, "UTF8") != 0 && strcasecmp(letters, "UNICODE") != 0 &&
        strcasecmp(letters, "SQLASCII") != 0)
        return error_set(err, STATUS_UNSUPPORTED,
                         "client_encoding cannot be set to \"%.64s\"; it stays \"UTF8\"", text);
    buffer_add_string(out, "UTF8");
    return STATUS_OK;
}

enum status spell_user(const char *text, const struct user *user, struct buffer *out,
                       struct error *err) {
    if (strcasecmp(text, user->name) != 0)
        return error_set(err, STATUS_FORBIDDEN,
                         "permission denied to act as \"%.64s\": a session has only its own user",
                         text);
    buffer_add_string(out, user->name);
    return STATUS_OK;
}

enum status spell_role(const char *text, const struct user *user, struct buffer *out,
                       struct error *err) {
    if (strcmp(text, "none") != 0)
        return spell_user(text, user, out, err);
    buffer_add_string(out, text);
    return STATUS_OK;
}
