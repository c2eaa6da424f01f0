#include "protocols/pgwire/numeric.h"

#include <stdlib.h>

enum {
    BASE = 10000,
    DIGITS_PER_GROUP = 4,
    MAX_GROUPS = 12, /* 39 digits, split anywhere by the point */
    MAX_DIGITS = 1000,
    MAX_DISPLAY_SCALE = 0x3FFF,
};

enum sign {
    SIGN_POSITIVE = 0x0000,
    SIGN_NEGATIVE = 0x4000,
    SIGN_NAN = 0xC000,
    SIGN_INFINITY = 0xD000,
    SIGN_MINUS_INFINITY = 0xF000,
};

static const uint16_t POWERS[] = {1, 10, 100, 1000, 10000};

void pg_numeric_write(struct buffer *out, int128 value, unsigned scale) {
    uint128 rest = value < 0 ? -(uint128)value : (uint128)value;
    uint16_t groups[MAX_GROUPS]; /* least significant first */
    int count = 0, first = 0;
    /* Groups align on the point, so the last digits of the fraction are padded on the right. */
    unsigned odd = scale % DIGITS_PER_GROUP;
    if (odd > 0 && rest > 0) {
        groups[count++] = (uint16_t)(rest % POWERS[odd] * POWERS[DIGITS_PER_GROUP - odd]);
        rest /= POWERS[odd];
    }
    for (; rest > 0; rest /= BASE)
        groups[count++] = (uint16_t)(rest % BASE);
    while (first < count && groups[first] == 0)
        first++;
    int fraction_groups = (int)(scale + DIGITS_PER_GROUP - 1) / DIGITS_PER_GROUP;
    buffer_add_be(out, (uint64_t)(count - first), 2);
    buffer_add_be(out, (uint16_t)(count > 0 ? count - fraction_groups - 1 : 0), 2);
    buffer_add_be(out, value < 0 ? SIGN_NEGATIVE : SIGN_POSITIVE, 2);
    buffer_add_be(out, scale, 2);
    while (count > first)
        buffer_add_be(out, groups[--count], 2);
}

struct numeric {
    int count, weight, scale;
    unsigned sign;
    const uint8_t *groups;
};

static unsigned group_at(const struct numeric *n, int index) {
    if (index < 0 || index >= n->count)
        return 0;
    return (unsigned)n->groups[2 * index] << 8 | n->groups[2 * index + 1];
}

/* The decimal digit that stands for 10^power. */
static unsigned digit_at(const struct numeric *n, int power) {
    int within = power & (DIGITS_PER_GROUP - 1);
    return group_at(n, n->weight - (power - within) / DIGITS_PER_GROUP) / POWERS[within] % 10;
}

static bool parse(struct bytes binary, struct numeric *n) {
    struct reader r = reader_of(binary);
    n->count = (int)read_be(&r, 2);
    n->weight = (int16_t)read_be(&r, 2);
    n->sign = (unsigned)read_be(&r, 2);
    n->scale = (int)read_be(&r, 2);
    n->groups = read_bytes(&r, 2 * (size_t)n->count).data;
    if (!reader_finished(&r) || n->scale > MAX_DISPLAY_SCALE)
        return false;
    for (int i = 0; i < n->count; i++)
        if (group_at(n, i) >= BASE)
            return false;
    return n->sign == SIGN_POSITIVE || n->sign == SIGN_NEGATIVE || n->sign == SIGN_NAN ||
           n->sign == SIGN_INFINITY || n->sign == SIGN_MINUS_INFINITY;
}

static void spell_finite(struct buffer *out, const struct numeric *n) {
    int high = MAX(n->weight * DIGITS_PER_GROUP + DIGITS_PER_GROUP - 1, 0);
    while (high > 0 && digit_at(n, high) == 0)
        high--;
    /* PostgreSQL drops digits beyond the display scale; keeping them lets conversion object. */
    int low = MIN((n->weight - n->count + 1) * DIGITS_PER_GROUP, -n->scale);
    while (low < -n->scale && digit_at(n, low) == 0)
        low++;
    if (n->sign == SIGN_NEGATIVE && n->count > 0)
        buffer_add_byte(out, '-');
    for (int power = high; power >= low; power--) {
        if (power == -1)
            buffer_add_byte(out, '.');
        buffer_add_byte(out, (uint8_t)('0' + digit_at(n, power)));
    }
}

enum status pg_numeric_spell(struct buffer *out, struct bytes binary, struct error *err) {
    struct numeric n;
    if (!parse(binary, &n))
        return error_set(err, STATUS_MALFORMED, "invalid binary numeric");
    if (n.sign == SIGN_NAN)
        buffer_add_string(out, "NaN");
    else if (n.sign == SIGN_INFINITY)
        buffer_add_string(out, "Infinity");
    else if (n.sign == SIGN_MINUS_INFINITY)
        buffer_add_string(out, "-Infinity");
    else if (MAX(abs(n.weight) * DIGITS_PER_GROUP, n.scale) > MAX_DIGITS)
        return error_set(err, STATUS_INEXACT,
                         "a numeric has over %d digits on one side of its point", MAX_DIGITS);
    else
        spell_finite(out, &n);
    return buffer_check(out, err);
}
