/* Fixed-width values that Arrow lays out differently from us. */
#include <math.h>

#include "base/clock.h"
#include "columnar/numeral.h"
#include "columnar/refusal.h"
#include "columnar/temporal.h"
#include "formats/arrow/node.h"

static enum status refuse(int64_t ticks, const char *unit, const char *type, struct error *err) {
    return error_set(err, STATUS_INEXACT, "%lld %s " COMPLAINT_INEXACT " %s", (long long)ticks,
                     unit, type);
}

static float widen_half(uint16_t half) {
    int exponent = half >> 10 & 0x1F, fraction = half & 0x3FF;
    float magnitude = fraction ? NAN : INFINITY;
    if (exponent < 0x1F)
        magnitude = ldexpf((float)(exponent ? fraction | 0x400 : fraction), MAX(exponent, 1) - 25);
    return half >> 15 ? -magnitude : magnitude;
}

static enum status translate_decimal(const struct node *node, size_t row, void *out,
                                     struct error *err) {
    int128 halves[2] = {0};
    if (node->width <= sizeof(int64_t))
        halves[0] = offset_at(node->values, node->width, row);
    else
        memcpy(halves, node->values + row * node->width, node->width);
    bool narrow = node->width <= sizeof(int128) || halves[1] == (halves[0] < 0 ? -1 : 0);
    struct numeral n = numeral_of(halves[0], node->factor);
    const struct type widest = {.id = TYPE_DECIMAL, .precision = DECIMAL_MAX_PRECISION};
    return narrow && numeral_store(&n, &widest, out)
               ? STATUS_OK
               : error_set(err, STATUS_MALFORMED, "a decimal has more digits than its type allows");
}

static enum status translate_date(int64_t millis, int32_t *out, struct error *err) {
    int64_t per_day = MICROS_PER_DAY / MICROS_PER_MILLI, days = millis / per_day;
    *out = (int32_t)days;
    bool exact = days * per_day == millis && days > -INT32_MAX && days < INT32_MAX;
    return exact ? STATUS_OK : refuse(millis, "milliseconds since 1970", "DATE", err);
}

static enum status translate_interval(const struct node *node, size_t row, struct interval *out,
                                      struct error *err) {
    const int32_t *parts = (const int32_t *)(node->values + row * node->width);
    *out = (struct interval){0};
    if (node->kind == NODE_MONTHS) {
        out->months = parts[0];
        return STATUS_OK;
    }
    if (node->kind == NODE_DAYS_MILLIS) {
        *out = (struct interval){0, parts[0], parts[1] * MICROS_PER_MILLI};
        return STATUS_OK;
    }
    int64_t ticks; /* the last eight bytes */
    memcpy(&ticks, node->values + (row + 1) * node->width - sizeof ticks, sizeof ticks);
    if (node->kind == NODE_MONTHS_DAYS_NANOS)
        *out = (struct interval){parts[0], parts[1], 0};
    else if (node->factor != 0)
        return __builtin_mul_overflow(ticks, node->factor, &out->micros)
                   ? refuse(ticks, node->factor == MICROS_PER_SECOND ? "seconds" : "milliseconds",
                            "INTERVAL", err)
                   : STATUS_OK;
    out->micros = ticks / NANOS_PER_MICRO;
    return ticks % NANOS_PER_MICRO == 0 ? STATUS_OK : refuse(ticks, "nanoseconds", "INTERVAL", err);
}

enum status value_translate(const struct node *node, size_t row, void *out, struct error *err) {
    switch (node->kind) {
    case NODE_BITS:
        *(uint8_t *)out = bit_get(node->values, row);
        return STATUS_OK;
    case NODE_BOOL8:
        *(uint8_t *)out = node->values[row] != 0;
        return STATUS_OK;
    case NODE_PLAIN:
        memcpy(out, node->values + row * node->width, node->width);
        return STATUS_OK;
    case NODE_HALF:
        *(float *)out = widen_half(((const uint16_t *)node->values)[row]);
        return STATUS_OK;
    case NODE_DECIMAL:
        return translate_decimal(node, row, out, err);
    case NODE_DATE_MILLIS:
        return translate_date(((const int64_t *)node->values)[row], out, err);
    case NODE_TIME32:
        *(int64_t *)out = ((const int32_t *)node->values)[row] * node->factor;
        return STATUS_OK;
    default:
        return translate_interval(node, row, out, err);
    }
}
