#include "base/error.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/redact.h"
#include "base/utf8.h"

enum {
    SHORTENED_CONTEXT = ERROR_MESSAGE_SIZE / 4
};

/* Messages quote raw input and get cut short, and clients reject text that is not UTF-8. */
static void mend_encoding(char *message) {
    size_t size = strlen(message);
    for (size_t at = 0; (at += utf8_valid_prefix(bytes_of(message + at, size - at))) < size;)
        message[at] = '?';
}

/* Formats into a copy, because an argument may be the error's own message. */
__attribute__((format(printf, 3, 0))) static void compose(struct error *err, const char *cause,
                                                          const char *format, va_list arguments) {
    char text[ERROR_MESSAGE_SIZE];
    int size = vsnprintf(text, sizeof text, format, arguments);
    if (cause && size >= 0) {
        /* A long name or path must not crowd out the cause. */
        bool cut = size > SHORTENED_CONTEXT && (size_t)size + 2 + strlen(cause) >= sizeof text;
        size_t at = cut ? SHORTENED_CONTEXT : (size_t)size;
        (void)snprintf(text + at, sizeof text - at, "%s: %s", cut ? "..." : "", cause);
    }
    redact_tokens(text);
    mend_encoding(text);
    assert(err);
    memcpy(err->message, text, strlen(text) + 1);
}

enum status error_format_list(struct error *err, enum status status, const char *format,
                              va_list arguments) {
    compose(err, NULL, format, arguments);
    err->position = 0;
    return err->status = status;
}

void error_format(struct error *err, enum status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)error_format_list(err, status, format, arguments);
    va_end(arguments);
}

static enum status status_of_errno(int code) {
    switch (code) {
    case ENOSPC:
    case EDQUOT:
        return STATUS_DISK_FULL;
    case ENOMEM:
        return STATUS_NO_MEMORY;
    case EMFILE:
    case ENFILE:
        return STATUS_BUSY;
    case ENOENT:
        return STATUS_NOT_FOUND;
    case EEXIST:
        return STATUS_EXISTS;
    default:
        return STATUS_IO;
    }
}

void error_format_errno(struct error *err, int code, const char *format, ...) {
    char scratch[128];
    va_list arguments;
    va_start(arguments, format);
    compose(err, strerror_r(code, scratch, sizeof scratch), format, arguments);
    va_end(arguments);
    err->status = status_of_errno(code);
    err->position = 0;
}

void error_format_prefix(struct error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(err, err->message, format, arguments);
    va_end(arguments);
}

enum status status_family(enum status status) {
    switch (status) {
    case STATUS_BAD_DATETIME:
    case STATUS_DATETIME_OVERFLOW:
    case STATUS_BAD_ENCODING:
        return STATUS_BAD_VALUE;
    case STATUS_NO_CAST:
        return STATUS_BAD_TYPE;
    case STATUS_NO_SCHEMA:
    case STATUS_NO_CURSOR:
    case STATUS_NO_SAVEPOINT:
    case STATUS_NO_STATEMENT:
        return STATUS_NOT_FOUND;
    case STATUS_CATALOG_EXISTS:
    case STATUS_SCHEMA_EXISTS:
    case STATUS_TABLE_EXISTS:
    case STATUS_COLUMN_EXISTS:
    case STATUS_CURSOR_EXISTS:
    case STATUS_STATEMENT_EXISTS:
        return STATUS_EXISTS;
    case STATUS_READ_ONLY:
        return STATUS_FORBIDDEN;
    case STATUS_IN_TRANSACTION:
    case STATUS_NO_TRANSACTION:
    case STATUS_DEPENDED_ON:
    case STATUS_WRONG_KIND:
    case STATUS_WRONG_STATE:
    case STATUS_FIXED_SETTING:
    case STATUS_NO_PARAMETER:
    case STATUS_AMBIGUOUS_COLUMN:
    case STATUS_AMBIGUOUS_FUNCTION:
    case STATUS_AMBIGUOUS_TABLE:
    case STATUS_GROUPING:
    case STATUS_WINDOWING:
    case STATUS_BAD_REFERENCE:
    case STATUS_BAD_STATEMENT:
    case STATUS_CARDINALITY:
    case STATUS_BAD_REGEX:
    case STATUS_BAD_LIMIT:
    case STATUS_NOT_UNIQUE:
    case STATUS_CHECK_FAILED:
        return STATUS_INVALID;
    case STATUS_LOCKED:
    case STATUS_IN_USE:
        return STATUS_CONFLICT;
    case STATUS_TOO_MANY_CONNECTIONS:
    case STATUS_OVER_RATE:
        return STATUS_BUSY;
    case STATUS_IDLE_IN_TRANSACTION:
    case STATUS_IDLE_SESSION:
    case STATUS_TIMED_OUT:
        return STATUS_CANCELLED;
    default:
        return status;
    }
}

const char *status_name(enum status status) {
    static const char *const names[] = {
        [STATUS_OK] = "ok",
        [STATUS_MALFORMED] = "malformed",
        [STATUS_BAD_VALUE] = "bad_value",
        [STATUS_INEXACT] = "inexact",
        [STATUS_BAD_TYPE] = "bad_type",
        [STATUS_NOT_NULL] = "not_null",
        [STATUS_SYNTAX] = "syntax",
        [STATUS_INVALID] = "invalid",
        [STATUS_UNSUPPORTED] = "unsupported",
        [STATUS_TOO_LARGE] = "too_large",
        [STATUS_NO_CATALOG] = "no_catalog",
        [STATUS_NO_TABLE] = "no_table",
        [STATUS_NO_COLUMN] = "no_column",
        [STATUS_NO_FUNCTION] = "no_function",
        [STATUS_NOT_FOUND] = "not_found",
        [STATUS_EXISTS] = "exists",
        [STATUS_DIVISION_BY_ZERO] = "division_by_zero",
        [STATUS_KEY_REUSED] = "key_reused",
        [STATUS_ABORTED] = "aborted",
        [STATUS_UNAUTHENTICATED] = "unauthenticated",
        [STATUS_FORBIDDEN] = "forbidden",
        [STATUS_CANCELLED] = "cancelled",
        [STATUS_CONFLICT] = "conflict",
        [STATUS_BUSY] = "busy",
        [STATUS_UNAVAILABLE] = "unavailable",
        [STATUS_NO_MEMORY] = "no_memory",
        [STATUS_DISK_FULL] = "disk_full",
        [STATUS_IO] = "io",
        [STATUS_CORRUPT] = "corrupt",
        [STATUS_INTERNAL] = "internal",
    };
    return names[status_family(status)];
}
