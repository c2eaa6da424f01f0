/* Reads variables' values as PostgreSQL does, and writes them as its SHOW does. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "sql/session/variable.h"

struct unit {
    const char *name;
    double size;
};

/* Largest first. */
static const struct unit times[] = {{"d", 864e5}, {"h", 36e5},  {"min", 6e4}, {"s", 1e3},
                                    {"ms", 1},    {"us", 1e-3}, {NULL}};
static const struct unit sizes[] = {{"TB", 0x1p40}, {"GB", 0x1p30}, {"MB", 0x1p20},
                                    {"kB", 0x1p10}, {"B", 1},       {NULL}};

static const struct unit *find_unit(const struct unit *units, struct bytes name) {
    while (units->name && !bytes_is(name, units->name))
        units++;
    return units->name ? units : NULL;
}

static const struct unit *units_of(const struct variable *variable) {
    return find_unit(times, bytes_of_string(variable->unit)) ? times : sizes;
}

static double unit_size(const struct variable *variable) {
    return find_unit(units_of(variable), bytes_of_string(variable->unit))->size;
}

static bool parse_number(const struct variable *variable, const char *text, double *out) {
    char *end = NULL;
    *out = strtod(text, &end);
    if (end == text || !isfinite(*out))
        return false;
    end += strspn(end, " ");
    struct bytes suffix = bytes_of(end, strcspn(end, " "));
    end += suffix.size;
    if (suffix.size == 0)
        return true;
    const struct unit *unit = variable->unit ? find_unit(units_of(variable), suffix) : NULL;
    if (unit)
        *out = *out * unit->size / unit_size(variable);
    return unit && !end[strspn(end, " ")];
}

int64_t variable_integer(const struct variable *variable, const char *text) {
    double value = 0;
    return parse_number(variable, text, &value) ? (int64_t)rint(value) : 0;
}

static enum status invalid(const struct variable *variable, const char *text, struct error *err) {
    return error_set(err, STATUS_INVALID, "invalid value for parameter \"%s\": \"%.64s\"",
                     variable->name, text);
}

static void write_integer(const struct variable *variable, int64_t value, struct buffer *out) {
    if (!variable->unit || value == 0) {
        buffer_printf(out, "%" PRId64, value);
        return;
    }
    double amount = (double)value * unit_size(variable);
    const struct unit *unit = units_of(variable);
    while (fmod(amount, unit->size) != 0)
        unit++;
    buffer_printf(out, "%.0f%s", amount / unit->size, unit->name);
}

static enum status spell_number(const struct variable *variable, const char *text,
                                struct buffer *out, struct error *err) {
    double value = 0;
    if (!parse_number(variable, text, &value))
        return invalid(variable, text, err);
    if (variable->type == VARIABLE_INTEGER)
        value = rint(value);
    if (value < (double)variable->min || value > (double)variable->max)
        return error_set(err, STATUS_INVALID,
                         "%.64s is outside the valid range for parameter \"%s\" (%" PRId64
                         " .. %" PRId64 ")",
                         text, variable->name, variable->min, variable->max);
    if (variable->type == VARIABLE_INTEGER)
        write_integer(variable, (int64_t)value, out);
    else
        buffer_printf(out, "%g", value);
    return STATUS_OK;
}

/* "on" or "off" for any unambiguous prefix of a Boolean's spellings; else NULL. */
static const char *parse_bool(const char *text) {
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    size_t size = strlen(text);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (size >= (i < 2 ? 2 : 1) && strncasecmp(text, words[i], size) == 0)
            return words[i % 2];
    return NULL;
}

static const char *parse_choice(const struct variable *variable, const char *text) {
    const char *flag = parse_bool(text);
    for (const char *const *choice = variable->choices; *choice; choice++)
        if (strcasecmp(*choice, text) == 0 || (flag && strcmp(*choice, flag) == 0))
            return *choice;
    return NULL;
}

enum status variable_spell(const struct variable *variable, const char *text,
                           const struct user *user, struct buffer *out, struct error *err) {
    if (variable->spell)
        return variable->spell(text, user, out, err);
    if (variable->type == VARIABLE_INTEGER || variable->type == VARIABLE_REAL)
        return spell_number(variable, text, out, err);
    const char *value = variable->type == VARIABLE_BOOL   ? parse_bool(text)
                        : variable->type == VARIABLE_ENUM ? parse_choice(variable, text)
                                                          : text;
    if (!value)
        return invalid(variable, text, err);
    if (variable->only_standard && strcmp(value, variable->standard) != 0)
        return error_set(err, STATUS_UNSUPPORTED, "%s cannot be set to \"%.64s\"; it stays \"%s\"",
                         variable->name, text, variable->standard);
    buffer_add_string(out, value);
    return STATUS_OK;
}
