/* Literals of a stated type that PostgreSQL reads, and DuckDB refuses or takes for other values. */
#include <inttypes.h>

#include "columnar/numeral.h"
#include "columnar/temporal.h"
#include "sql/pg/rewrite_state.h"

/* What DuckDB makes of NUMERIC without a precision. */
enum {
    DEFAULT_WHOLE_DIGITS = 15,
    DEFAULT_SCALE = 3,
};

/* What is between the quotes, trimmed. Empty unless that is all there is to decoding it. */
static struct bytes plain_text(struct token token) {
    if (token.kind != TOKEN_STRING || token.text.data[0] != '\'')
        return bytes_of("", 0);
    struct bytes text = bytes_of(token.text.data + 1, token.text.size - 2);
    return memchr(text.data, '\'', text.size) ? bytes_of("", 0) : bytes_trim(text);
}

static size_t span(struct bytes text, size_t at, const char *allowed) {
    while (at < text.size && text.data[at] && strchr(allowed, text.data[at]))
        at++;
    return at;
}

/* DuckDB ignores BC after a date, wanting (BC), and takes an offset only after seconds. */
static void respell_moment(struct rewriter *r, size_t at, struct bytes text, bool dated) {
    bool before_era = dated && text.size > 2 &&
                      names_match(bytes_of(text.data + text.size - 2, 2), bytes_of_string("BC"));
    if (before_era)
        text = bytes_trim(bytes_of(text.data, text.size - 2));
    size_t date_end = dated ? span(text, 0, "0123456789-/") : 0;
    size_t colon = span(text, span(text, date_end, " T"), "0123456789");
    size_t clock_end = span(text, colon, "0123456789:.");
    bool lacks_seconds = clock_end == colon + strlen(":00") && clock_end < text.size;
    if (before_era || lacks_seconds)
        rewrite_replace(r, at, at,
                        rewrite_format(r, "'%.*s%s%.*s%s%.*s'", (int)date_end, text.data,
                                       before_era ? " (BC)" : "", (int)(clock_end - date_end),
                                       text.data + date_end, lacks_seconds ? ":00" : "",
                                       (int)(text.size - clock_end), text.data + clock_end));
}

/* DuckDB reads neither ISO 8601 nor a plus sign, which PostgreSQL itself writes. */
static void respell_interval(struct rewriter *r, size_t at, struct bytes text) {
    struct interval value;
    if ((text.data[0] == 'P' || memchr(text.data, '+', text.size)) &&
        interval_parse(text, &value) == STATUS_OK)
        rewrite_replace(r, at, at,
                        rewrite_format(r, "'%d months %d days %" PRId64 " microseconds'",
                                       value.months, value.days, value.micros));
}

void rewrite_value(struct rewriter *r, size_t at, struct bytes type) {
    struct bytes text = plain_text(rewrite_token(r, at));
    if (text.size == 0)
        return;
    if (name_is_among(type, " date timestamp timestamptz "))
        respell_moment(r, at, text, true);
    else if (name_is_among(type, " time timetz "))
        respell_moment(r, at, text, false);
    else if (name_is_among(type, " interval "))
        respell_interval(r, at, text);
    else if (name_is_among(type, " bool boolean ") && name_is_among(text, " on off "))
        rewrite_replace(r, at, at, bytes_is_nocase(text, "on") ? "'true'" : "'false'");
}

void rewrite_fit_numeric(struct rewriter *r, size_t at, size_t type) {
    struct token token = rewrite_token(r, at);
    struct numeral n;
    if (numeral_parse(token.kind == TOKEN_NUMBER ? token.text : plain_text(token), &n) ||
        n.digits == 0)
        return;
    for (; n.digits % 10 == 0; n.digits /= 10)
        n.exponent++;
    int64_t whole = n.exponent, scale = MAX(-n.exponent, 0);
    for (; n.digits > 0; n.digits /= 10)
        whole++;
    if (whole <= DEFAULT_WHOLE_DIGITS && scale <= DEFAULT_SCALE)
        return;
    if (MAX(whole, 0) + scale > DECIMAL_MAX_PRECISION)
        rewrite_fail(r, STATUS_INEXACT, "a NUMERIC has at most %d digits, and %.*s has more",
                     DECIMAL_MAX_PRECISION, (int)MIN(token.text.size, 80), token.text.data);
    rewrite_wrap(r, type, type, NULL,
                 rewrite_format(r, "(%d,%d)", DECIMAL_MAX_PRECISION, (int)scale));
}
