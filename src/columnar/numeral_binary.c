/* Between base ten and binary floating point. Both directions multiply by a 128-bit approximation
 * of a power of ten: the shortest spelling is Giulietti's Schubfach, and the nearest value is the
 * Eisel-Lemire method with the C library deciding the close calls. */
#include "columnar/numeral.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LEAST_POWER = -326,
    GREATEST_POWER = 324,
    BIG_WORDS = 20, /* 10^324 takes 1,077 bits, and 2^1279 / 10^326 still has 128 */
    DOUBLE_FRACTION_BITS = DBL_MANT_DIG - 1,
    DOUBLE_BIAS = DBL_MAX_EXP - 1,
};

/* The leading 128 bits of each power, rounded up. */
static uint128 powers[GREATEST_POWER - LEAST_POWER + 1];
static pthread_once_t powers_once = PTHREAD_ONCE_INIT;

static uint128 leading_bits(const uint64_t big[BIG_WORDS], bool truncated) {
    int top = BIG_WORDS - 1;
    while (big[top] == 0)
        top--;
    int shift = __builtin_clzll(big[top]);
    uint128 below = (uint128)big[top - 2] << shift;
    uint128 bits = ((uint128)big[top] << 64 | big[top - 1]) << shift | below >> 64;
    truncated |= (uint64_t)below != 0;
    for (int i = 0; i < top - 2; i++)
        truncated |= big[i] != 0;
    return bits + truncated;
}

static void compute_powers(void) {
    uint64_t rising[BIG_WORDS] = {[2] = 1}, falling[BIG_WORDS] = {[BIG_WORDS - 1] = 1ULL << 63};
    for (int k = 0; k <= GREATEST_POWER; k++) {
        powers[k - LEAST_POWER] = leading_bits(rising, false);
        uint128 carry = 0;
        for (int i = 0; i < BIG_WORDS; i++, carry >>= 64) {
            carry += (uint128)rising[i] * 10;
            rising[i] = (uint64_t)carry;
        }
    }
    for (int k = -1; k >= LEAST_POWER; k--) {
        uint128 rest = 0;
        for (int i = BIG_WORDS - 1; i >= 0; i--, rest %= 10) {
            rest = rest << 64 | falling[i];
            falling[i] = (uint64_t)(rest / 10);
        }
        powers[k - LEAST_POWER] = leading_bits(falling, true);
    }
}

static uint128 power_bits(int k) {
    pthread_once(&powers_once, compute_powers);
    return powers[k - LEAST_POWER];
}

static int floor_log2_of_power(int k) {
    return k * 1741647 >> 19;
}

/* The upper 128 of the product's 192 bits. */
static uint128 multiply_high(uint128 power, uint64_t factor) {
    return (power >> 64) * factor + ((uint128)(uint64_t)power * factor >> 64);
}

/* The upper 64 bits, made odd if inexact, so that comparing with an even number is exact. */
static uint64_t multiply_to_odd(uint128 power, uint64_t factor) {
    uint128 product = multiply_high(power, factor);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

/* significand * 2^exponent */
struct binary {
    uint64_t significand;
    int exponent;
    bool nearer_below; /* a power of two, whose lower neighbour is half as far as its upper */
};

static struct binary take_apart(double value, enum type_id id) {
    bool single = id == TYPE_FLOAT;
    uint64_t bits = 0;
    if (single)
        memcpy(&bits, &(float){(float)fabs(value)}, sizeof(float));
    else
        memcpy(&bits, &(double){fabs(value)}, sizeof(double));
    int width = single ? FLT_MANT_DIG - 1 : DOUBLE_FRACTION_BITS;
    int bias = single ? FLT_MAX_EXP - 1 : DOUBLE_BIAS, biased = (int)(bits >> width);
    uint64_t hidden = UINT64_C(1) << width, fraction = bits & (hidden - 1);
    return (struct binary){fraction | (biased > 0 ? hidden : 0), MAX(biased, 1) - bias - width,
                           fraction == 0 && biased > 1};
}

static struct numeral trimmed(uint64_t digits, int exponent, double value) {
    for (; digits % 10000 == 0; digits /= 10000)
        exponent += 4;
    for (; digits % 10 == 0; digits /= 10)
        exponent++;
    return (struct numeral){digits, exponent, value < 0};
}

struct numeral numeral_shortest(double value, enum type_id id, enum shortest_rule rule) {
    if (value == 0)
        return (struct numeral){0};
    struct binary b = take_apart(value, id);
    /* In units of 10^k, the numbers that read back as `value` span at least 1 and under 10. */
    int k = (b.exponent * 1262611 - (b.nearer_below ? 524031 : 0)) >> 22;
    int shift = b.exponent + floor_log2_of_power(-k) + 1;
    uint128 power = power_bits(-k);
    bool open = rule == SHORTEST_UNAMBIGUOUS || b.significand % 2 == 1;
    /* These three count quarters of that unit. */
    uint64_t low = multiply_to_odd(power, (4 * b.significand - 2 + b.nearer_below) << shift) + open;
    uint64_t exact = multiply_to_odd(power, 4 * b.significand << shift);
    uint64_t high = multiply_to_odd(power, (4 * b.significand + 2) << shift) - open;

    uint64_t units = exact / 4, tens = units / 10;
    bool down = low <= 40 * tens, up = 40 * (tens + 1) <= high;
    if (tens > 0 && down != up)
        return trimmed(tens + up, k + 1, value);
    down = low <= 4 * units;
    up = 4 * (units + 1) <= high;
    if (down == up)
        up = exact % 4 == 3 || (exact % 4 == 2 && units % 2 == 1);
    return trimmed(units + up, k, value);
}

/* False when the answer is not a normal double, or is too near halfway to be sure of. */
static bool nearest_quickly(uint64_t digits, int exponent, double *out) {
    static const double exact[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (digits >> DBL_MANT_DIG == 0 && abs(exponent) < (int)COUNT_OF(exact)) {
        *out = exponent < 0 ? (double)digits / exact[-exponent] : (double)digits * exact[exponent];
        return true;
    }
    int zeros = __builtin_clzll(digits);
    uint128 product = multiply_high(power_bits(exponent), digits << zeros);
    int top = (int)(product >> 127), dropped = 126 + top - DOUBLE_FRACTION_BITS;
    uint128 half = (uint128)1 << (dropped - 1), rest = product & (2 * half - 1);
    int biased = floor_log2_of_power(exponent) + 63 - zeros + top + DOUBLE_BIAS;
    if ((rest >= half - 2 && rest <= half + 2) || biased < 1 || biased >= 2 * DOUBLE_BIAS)
        return false;
    /* The hidden bit, and any carry from rounding, add into the exponent. */
    uint64_t bits = ((uint64_t)(biased - 1) << DOUBLE_FRACTION_BITS) +
                    (uint64_t)(product >> dropped) + (rest > half);
    memcpy(out, &bits, sizeof bits);
    return true;
}

/* Rounding twice goes wrong only from exactly halfway between two floats. */
static bool narrows_safely(double value) {
    uint64_t bits, half = UINT64_C(1) << (DBL_MANT_DIG - FLT_MANT_DIG - 1);
    memcpy(&bits, &value, sizeof bits);
    return (bits & (2 * half - 1)) != half && value >= FLT_MIN && value <= FLT_MAX;
}

static double nearest_slowly(const struct numeral *n, enum type_id id) {
    char text[2 * NUMERAL_TEXT_SIZE];
    /* In two steps, because the digits may need the bit that is an int128's sign. */
    char *at = put_decimal(text, (int128)(n->digits / 10), 0);
    snprintf(at, NUMERAL_TEXT_SIZE, "%de%lld", (int)(n->digits % 10), (long long)n->exponent);
    return id == TYPE_FLOAT ? strtof(text, NULL) : strtod(text, NULL);
}

double numeral_nearest(const struct numeral *n, enum type_id id) {
    double value = 0;
    if (n->digits != 0) {
        bool found = n->digits <= UINT64_MAX && n->exponent >= LEAST_POWER &&
                     n->exponent <= GREATEST_POWER &&
                     nearest_quickly((uint64_t)n->digits, (int)n->exponent, &value);
        if (!found || (id == TYPE_FLOAT && !narrows_safely(value)))
            value = nearest_slowly(n, id);
        else if (id == TYPE_FLOAT)
            value = (float)value;
    }
    return n->negative ? -value : value;
}
