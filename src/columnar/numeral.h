/* Numbers in base ten. Every numeric type, and text, converts to every other through this form, so
 * that one set of rules decides what is exact. Any thread. */
#pragma once

#include "columnar/type.h"

/* digits * 10^exponent */
struct numeral {
    uint128 digits;
    int64_t exponent;
    bool negative;
};

enum {
    NUMERAL_TEXT_SIZE = 48 /* room for whatever a put_ function below writes */
};

static inline bool type_is_integer(enum type_id id) {
    return id >= TYPE_INT8 && id <= TYPE_INT128;
}
static inline bool type_is_real(enum type_id id) {
    return id == TYPE_FLOAT || id == TYPE_DOUBLE;
}
static inline bool type_is_number(enum type_id id) {
    return id >= TYPE_INT8 && id <= TYPE_DECIMAL;
}

static inline struct numeral numeral_of(int128 value, int64_t exponent) {
    return (struct numeral){value < 0 ? -(uint128)value : (uint128)value, exponent, value < 0};
}

/* 10^0 to 10^38. */
uint128 power_of_ten(unsigned exponent);
/* Element i of a BOOLEAN, integer or DECIMAL buffer. */
int128 integer_load(enum type_id id, const void *values, size_t i);

/* A sign, digits, a point and an exponent: STATUS_BAD_VALUE for anything else, and STATUS_INEXACT
 * for more significant digits than `digits` holds. */
MUST_CHECK enum status numeral_parse(struct bytes text, struct numeral *out);
/* |n| * 10^scale, if that is whole and fits. */
MUST_CHECK bool numeral_scale(const struct numeral *n, int scale, uint128 *out);
/* Writes a BOOLEAN or a number, if the type holds n. A FLOAT or DOUBLE holds it when the nearest
 * one, spelled shortest or to as many digits as n has, is n again: no written digit is lost. */
MUST_CHECK bool numeral_store(const struct numeral *n, const struct type *type, void *out);
/* Neither may have trailing zeros in its digits, as is true of what numeral_shortest gives. */
static inline bool numeral_equal(struct numeral a, struct numeral b) {
    return a.digits == b.digits && a.exponent == b.exponent;
}

enum shortest_rule {
    SHORTEST_ANY,
    /* Never a number halfway between two neighbours, which only rounding to even reads back.
     * PostgreSQL prints by this rule. */
    SHORTEST_UNAMBIGUOUS,
};

/* The fewest digits that read back as a finite `value`, which is a FLOAT's or a DOUBLE's. */
struct numeral numeral_shortest(double value, enum type_id id, enum shortest_rule rule);
/* The nearest FLOAT or DOUBLE; infinite when n is too large. */
double numeral_nearest(const struct numeral *n, enum type_id id);

/* Each writes at `at`, without a terminator, and returns the end. */
char *put_padded(char *at, uint64_t value, int least_digits);
char *put_decimal(char *at, int128 value, int scale);
char *put_real(char *at, double value, enum type_id id);

static inline char *put_text(char *at, const char *text) {
    return mempcpy(at, text, strlen(text));
}
