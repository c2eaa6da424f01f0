#include "columnar/numeral.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum {
    WORD_DIGITS = 19,       /* any this many fit in 64 bits */
    EXPONENT_CAP = 1 << 30, /* far beyond every type, and far from overflow */
};

/* clang-format off */
static const uint64_t word_powers[WORD_DIGITS + 1] = {
    1U, 10U, 100U, 1000U, 10000U, 100000U, 1000000U, 10000000U, 100000000U, 1000000000U,
    10000000000U, 100000000000U, 1000000000000U, 10000000000000U, 100000000000000U,
    1000000000000000U, 10000000000000000U, 100000000000000000U, 1000000000000000000U,
    10000000000000000000U,
};
/* clang-format on */

uint128 power_of_ten(unsigned exponent) {
    if (exponent <= WORD_DIGITS)
        return word_powers[exponent];
    return (uint128)word_powers[WORD_DIGITS] * word_powers[exponent - WORD_DIGITS];
}

int128 integer_load(enum type_id id, const void *values, size_t i) {
    switch (id) {
    case TYPE_INT8:
        return (int128)((const int8_t *)values)[i];
    case TYPE_INT16:
        return ((const int16_t *)values)[i];
    case TYPE_INT32:
        return ((const int32_t *)values)[i];
    case TYPE_INT64:
        return ((const int64_t *)values)[i];
    case TYPE_BOOLEAN:
    case TYPE_UINT8:
        return ((const uint8_t *)values)[i];
    case TYPE_UINT16:
        return ((const uint16_t *)values)[i];
    case TYPE_UINT32:
        return ((const uint32_t *)values)[i];
    case TYPE_UINT64:
        return ((const uint64_t *)values)[i];
    default:
        return ((const int128 *)values)[i];
    }
}

/* Reading */

static const uint8_t *gather_word(const uint8_t *at, const uint8_t *end, uint64_t *value) {
    uint64_t sum = *value;
    for (; at < end && ascii_is_digit(*at); at++)
        sum = sum * 10 + (uint64_t)(*at - '0');
    *value = sum;
    return at;
}

static bool parse_exponent(const uint8_t *at, const uint8_t *end, int64_t *out) {
    if ((*at++ | 0x20) != 'e')
        return false;
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    const uint8_t *first = at;
    int64_t value = 0;
    for (; at < end && ascii_is_digit(*at); at++)
        value = MIN(value * 10 + (*at - '0'), EXPONENT_CAP);
    *out = negative ? -value : value;
    return at == end && at > first;
}

/* Digits too many for a word, possibly around a point. Trailing zeros go to the exponent. */
static bool gather_long(const uint8_t *at, const uint8_t *end, struct numeral *n) {
    for (; end > at && (end[-1] == '0' || end[-1] == '.'); end--)
        n->exponent += end[-1] == '0';
    n->digits = 0;
    for (; at < end; at++)
        if (*at != '.' && (__builtin_mul_overflow(n->digits, (uint128)10, &n->digits) ||
                           __builtin_add_overflow(n->digits, (uint128)(*at - '0'), &n->digits)))
            return false;
    return true;
}

enum status numeral_parse(struct bytes text, struct numeral *out) {
    if (text.size == 0)
        return STATUS_BAD_VALUE;
    const uint8_t *end = text.data + text.size;
    const uint8_t *first = text.data + (text.data[0] == '-' || text.data[0] == '+');
    uint64_t word = 0;
    const uint8_t *at = gather_word(first, end, &word);
    int64_t whole = at - first, fraction = 0, exponent = 0;
    if (at < end && *at == '.') {
        at = gather_word(at + 1, end, &word);
        fraction = at - first - whole - 1;
    }
    if (whole + fraction == 0 || (at < end && !parse_exponent(at, end, &exponent)))
        return STATUS_BAD_VALUE;
    *out = (struct numeral){word, exponent - fraction, text.data[0] == '-'};
    return whole + fraction <= WORD_DIGITS || gather_long(first, at, out) ? STATUS_OK
                                                                          : STATUS_INEXACT;
}

/* Storing */

bool numeral_scale(const struct numeral *n, int scale, uint128 *out) {
    int64_t shift = n->exponent + scale;
    *out = n->digits;
    if (shift == 0 || n->digits == 0)
        return true;
    if (shift > DECIMAL_MAX_PRECISION || shift < -DECIMAL_MAX_PRECISION)
        return false;
    if (shift > 0)
        return !__builtin_mul_overflow(n->digits, power_of_ten((unsigned)shift), out);
    uint128 divisor = power_of_ten((unsigned)-shift);
    *out = n->digits / divisor;
    return *out * divisor == n->digits;
}

static uint128 largest_magnitude(const struct type *type, bool negative) {
    static const uint64_t largest[] = {
        [TYPE_BOOLEAN] = 1,         [TYPE_INT8] = INT8_MAX,     [TYPE_INT16] = INT16_MAX,
        [TYPE_INT32] = INT32_MAX,   [TYPE_INT64] = INT64_MAX,   [TYPE_UINT8] = UINT8_MAX,
        [TYPE_UINT16] = UINT16_MAX, [TYPE_UINT32] = UINT32_MAX, [TYPE_UINT64] = UINT64_MAX,
    };
    if (type->id == TYPE_DECIMAL)
        return power_of_ten(type->precision) - 1;
    if (type->id == TYPE_INT128)
        return ((uint128)1 << 127) - !negative;
    if (type->id >= TYPE_INT8 && type->id <= TYPE_INT64)
        return largest[type->id] + negative;
    return negative ? 0 : largest[type->id];
}

static struct numeral without_trailing_zeros(struct numeral n) {
    for (; n.digits != 0 && n.digits % 10 == 0; n.digits /= 10)
        n.exponent++;
    return n;
}

static bool spells(struct numeral n, double value, enum type_id id) {
    n = without_trailing_zeros(n);
    if (numeral_equal(n, numeral_shortest(value, id, SHORTEST_ANY)) ||
        numeral_equal(n, numeral_shortest(value, id, SHORTEST_UNAMBIGUOUS)) ||
        numeral_equal(n, numeral_shortest(value, TYPE_DOUBLE, SHORTEST_ANY)))
        return true;
    int places = 0;
    while (places < DECIMAL_MAX_PRECISION && n.digits >= power_of_ten((unsigned)places + 1))
        places++;
    char text[NUMERAL_TEXT_SIZE];
    snprintf(text, sizeof text, "%.*e", places, value);
    struct numeral rounded;
    return numeral_parse(bytes_of_string(text), &rounded) == STATUS_OK &&
           numeral_equal(n, without_trailing_zeros(rounded));
}

static bool store_real(const struct numeral *n, enum type_id id, void *out) {
    double value = numeral_nearest(n, id);
    if (!isfinite(value))
        return false;
    bool single = id == TYPE_FLOAT;
    /* So few digits always survive, except among the subnormal numbers. */
    bool safe = n->digits < word_powers[single ? FLT_DIG : DBL_DIG] &&
                fabs(value) >= (single ? FLT_MIN : DBL_MIN);
    if (!safe && n->digits != 0 && !spells(*n, value, id))
        return false;
    if (single)
        memcpy(out, &(float){(float)value}, sizeof(float));
    else
        memcpy(out, &value, sizeof value);
    return true;
}

bool numeral_store(const struct numeral *n, const struct type *type, void *out) {
    if (type_is_real(type->id))
        return store_real(n, type->id, out);
    uint128 value;
    if (!numeral_scale(n, type->id == TYPE_DECIMAL ? type->scale : 0, &value) ||
        value > largest_magnitude(type, n->negative))
        return false;
    value = n->negative ? -value : value;
    if (type->id == TYPE_INT64) /* a copy of known size is no call */
        memcpy(out, &value, sizeof(int64_t));
    else
        memcpy(out, &value, type_width(type->id));
    return true;
}

/* Writing */

static int count_digits(uint64_t value) {
    int guess = (64 - __builtin_clzll(value | 1)) * 1233 >> 12; /* 1233 / 4096 is log10(2) */
    return guess + ((value | 1) >= word_powers[guess]);
}

char *put_padded(char *at, uint64_t value, int least_digits) {
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    int size = MAX(count_digits(value), least_digits), left = size;
    for (; left >= 2; left -= 2, value /= 100)
        memcpy(at + left - 2, pairs + 2 * (value % 100), 2);
    if (left > 0)
        *at = (char)('0' + value);
    return at + size;
}

/* Moves the last `places` digits before `end` behind a point. */
static char *insert_point(char *end, int places) {
    if (places <= 0)
        return end;
    memmove(end - places + 1, end - places, (size_t)places);
    end[-places] = '.';
    return end + 1;
}

char *put_decimal(char *at, int128 value, int scale) {
    uint128 magnitude = numeral_of(value, 0).digits;
    if (value < 0)
        *at++ = '-';
    int least = scale + 1;
    if (magnitude > UINT64_MAX) {
        at = put_padded(at, (uint64_t)(magnitude / word_powers[WORD_DIGITS]), least - WORD_DIGITS);
        magnitude %= word_powers[WORD_DIGITS];
        least = WORD_DIGITS;
    }
    return insert_point(put_padded(at, (uint64_t)magnitude, least), scale);
}

char *put_real(char *at, double value, enum type_id id) {
    if (isnan(value))
        return put_text(at, "NaN");
    if (signbit(value))
        *at++ = '-';
    if (isinf(value))
        return put_text(at, "Infinity");
    struct numeral n = numeral_shortest(value, id, SHORTEST_UNAMBIGUOUS);
    uint64_t digits = (uint64_t)n.digits;
    int exponent = (int)n.exponent, places = count_digits(digits) - 1, leading = exponent + places;
    if (leading < -4 || leading >= (id == TYPE_FLOAT ? FLT_DIG : DBL_DIG)) {
        at = insert_point(put_padded(at, digits, 1), places);
        at = put_text(at, leading < 0 ? "e-" : "e+");
        return put_padded(at, (uint64_t)(leading < 0 ? -leading : leading), 2);
    }
    if (exponent >= 0)
        return put_padded(at, digits * word_powers[exponent], 1);
    return insert_point(put_padded(at, digits, 1 - exponent), -exponent);
}
