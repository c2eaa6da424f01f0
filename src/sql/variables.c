#include "sql/variables.h"

#include <stdlib.h>
#include <strings.h>

enum {
    MAX_VALUE_SIZE = 1024
};

#define ANY ((const char *const[]){"*", NULL})
#define ONLY(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct variable {
    const char *name, *standard;
    const char *const *accepted; /* besides the standard value; NULL if there is no other */
    bool synonyms;               /* they all mean the standard value, which is what is shown */
} table[] = {
    {"application_name", "", ANY},
    {"bytea_output", "hex"},
    {"client_encoding", "UTF8", ONLY("UTF-8", "'UTF-8'", "UNICODE", "SQL_ASCII"), true},
    {"client_min_messages", "notice", ANY},
    {"DateStyle", "ISO, MDY", ONLY("ISO", "ISO, YMD", "ISO,MDY"), true},
    {"default_transaction_isolation", "read committed"},
    {"default_transaction_read_only", "off"},
    /* Above 0 PostgreSQL prints the shortest exact form too. */
    {"extra_float_digits", "1", ONLY("2", "3")},
    {"in_hot_standby", "off"},
    {"integer_datetimes", "on"},
    {"IntervalStyle", "postgres"},
    {"is_superuser", ""},
    {"search_path", "main"},
    {"server_encoding", "UTF8"},
    {"server_version", "15.0 (Weir " WEIR_VERSION ")"},
    {"server_version_num", "150000"},
    {"session_authorization", ""},
    {"standard_conforming_strings", "on"},
    {"TimeZone", "UTC", ONLY("Etc/UTC", "GMT", "Etc/GMT", "Z", "0", "+00:00"), true},
    {"transaction_isolation", "read committed"},
};

static const struct variable *find(const char *name) {
    if (strcasecmp(name, "schema") == 0) /* DuckDB's other name for it */
        name = "search_path";
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (strcasecmp(table[i].name, name) == 0)
            return &table[i];
    return NULL;
}

const char *variable_name(const char *name) {
    const struct variable *variable = find(name);
    return variable ? variable->name : NULL;
}

static bool accepts(const struct variable *variable, const char *value) {
    for (const char *const *other = variable->accepted; other && *other; other++)
        if (strcmp(*other, "*") == 0 || strcasecmp(*other, value) == 0)
            return true;
    return false;
}

enum status variables_set(struct variables *variables, const char *name, const char *value,
                          struct error *err) {
    const struct variable *variable = find(name);
    if (!variable)
        return error_set(err, STATUS_NOT_FOUND, "unrecognized configuration parameter \"%s\"",
                         name);
    if (value && strcasecmp(value, variable->standard) == 0)
        value = NULL;
    if (value && !accepts(variable, value))
        return error_set(err, STATUS_UNSUPPORTED, "%s cannot be set to \"%.64s\"; it stays \"%s\"",
                         variable->name, value, variable->standard);
    if (value && strlen(value) > MAX_VALUE_SIZE)
        return error_set(err, STATUS_TOO_LARGE, "a value of %s is at most %d bytes long",
                         variable->name, MAX_VALUE_SIZE);

    char *copy = NULL;
    if (value && !variable->synonyms) {
        if (!variables->values)
            variables->values = calloc(COUNT_OF(table), sizeof *variables->values);
        if (!variables->values || !(copy = strdup(value)))
            return error_no_memory(err);
    }
    if (variables->values) {
        free(variables->values[variable - table]);
        variables->values[variable - table] = copy;
    }
    return STATUS_OK;
}

const char *variables_get(const struct variables *variables, const struct user *user,
                          const char *name) {
    const struct variable *variable = find(name);
    if (!variable)
        return NULL;
    if (strcmp(variable->name, "session_authorization") == 0)
        return user->name;
    if (strcmp(variable->name, "is_superuser") == 0)
        return user->administrator ? "on" : "off";
    const char *value = variables->values ? variables->values[variable - table] : NULL;
    return value ? value : variable->standard;
}

void variables_reset(struct variables *variables) {
    for (size_t i = 0; variables->values && i < COUNT_OF(table); i++)
        free(variables->values[i]);
    free((void *)variables->values);
    variables->values = NULL;
}
