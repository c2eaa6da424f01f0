#include "sql/session/variables.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "sql/session/time_zone.h"

/* ---- Assignments. ---- */

struct assignments {
    atomic_uint references;
    size_t size;
    char text[]; /* name, value, name, value..., each terminated */
};

static struct assignments *retain(struct assignments *set) {
    if (set)
        atomic_fetch_add(&set->references, 1);
    return set;
}

/* Shares `set`, which may be NULL. */
static void replace(struct assignments **slot, struct assignments *set) {
    struct assignments *old = *slot;
    *slot = retain(set);
    if (old && atomic_fetch_sub(&old->references, 1) == 1)
        free(old); /* NOLINT(clang-analyzer-unix.Malloc): it cannot count references */
}

static const char *after(const char *text) {
    return text + strlen(text) + 1;
}

static const char *find_value(const struct assignments *set, const char *name) {
    for (const char *at = set ? set->text : NULL; at && at < set->text + set->size;
         at = after(after(at)))
        if (strcasecmp(at, name) == 0)
            return after(at);
    return NULL;
}

/* Replaces *slot by a copy in which the name has this value, or none if it is NULL. */
static enum status assign(struct assignments **slot, const char *name, const char *value,
                          struct error *err) {
    const struct assignments *old = *slot;
    const char *was = find_value(old, name);
    if (was ? value && strcmp(was, value) == 0 : !value)
        return STATUS_OK;
    size_t name_size = strlen(name) + 1, old_size = old ? old->size : 0;
    size_t cut_start = was ? (size_t)(was - old->text) - name_size : old_size;
    size_t cut_end = was ? (size_t)(after(was) - old->text) : old_size;
    size_t kept = old_size - (cut_end - cut_start);
    size_t size = kept + (value ? name_size + strlen(value) + 1 : 0);
    if (size > VARIABLES_MAX_SIZE)
        return error_set(err, STATUS_TOO_LARGE, "a session's variables take at most %zu KiB",
                         VARIABLES_MAX_SIZE / KIB);
    struct assignments *set = malloc(sizeof *set + size);
    if (!set)
        return error_no_memory(err);
    set->references = 0;
    set->size = size;
    if (old) {
        memcpy(set->text, old->text, cut_start);
        memcpy(set->text + cut_start, old->text + cut_end, old_size - cut_end);
    }
    if (value)
        stpcpy(stpcpy(set->text + kept, name) + 1, value);
    replace(slot, set);
    return STATUS_OK;
}

/* ---- Reading. ---- */

static const char *look_up(const struct variables *variables, const struct assignments *set,
                           const char *name) {
    const char *value = find_value(set, name);
    const struct variable *variable = value ? NULL : variable_find(name);
    if (!variable)
        return value;
    if (variable->role != VARIABLE_TRANSACTION)
        return variable_standard(variable, variables->user);
    char source[VARIABLE_MAX_NAME_SIZE];
    (void)snprintf(source, sizeof source, "default_%s", variable->name);
    return look_up(variables, variables->committed, source);
}

const char *variables_get(const struct variables *variables, const char *name) {
    return look_up(variables, variables->seen, name);
}

bool variables_copy(struct variables *variables, const char *name, bool at_start,
                    struct buffer *out) {
    pthread_mutex_lock(&variables->mutex);
    const char *value = look_up(variables, at_start ? variables->start : variables->current, name);
    if (value)
        buffer_add_string(out, value);
    pthread_mutex_unlock(&variables->mutex);
    return value;
}

enum status variables_refuse_unknown(const char *name, struct error *err) {
    return error_set(err, STATUS_NOT_FOUND, "unrecognized configuration parameter \"%.128s\"",
                     name);
}

static int64_t micros_of(const struct variables *variables, const char *name) {
    const char *value = find_value(variables->seen, name);
    return value ? variable_integer(variable_find(name), value) * MICROS_PER_MILLI : 0;
}

static bool has_value(const struct variables *variables, const char *name, const char *value) {
    return strcmp(variables_get(variables, name), value) == 0;
}

static void digest(struct variables *variables) {
    bool repeatable = has_value(variables, "transaction_isolation", "repeatable read");
    bool serializable = has_value(variables, "transaction_isolation", "serializable");
    variables->digest = (struct variables_digest){
        .statement_timeout = micros_of(variables, "statement_timeout"),
        .lock_timeout = micros_of(variables, "lock_timeout"),
        .idle_timeout = micros_of(variables, "idle_session_timeout"),
        .idle_in_transaction_timeout = micros_of(variables, "idle_in_transaction_session_timeout"),
        .isolation = serializable ? ISOLATION_SERIALIZABLE
                     : repeatable ? ISOLATION_REPEATABLE_READ
                                  : ISOLATION_READ_COMMITTED,
        .read_only = has_value(variables, "transaction_read_only", "on"),
        .postgres_dialect = has_value(variables, "weir.dialect", "postgres"),
        .quiet = has_value(variables, "client_min_messages", "error"),
        .zone = time_zone_rules(variables_get(variables, "TimeZone")),
    };
}

void variables_look(struct variables *variables) {
    if (!variables->changed)
        return;
    pthread_mutex_lock(&variables->mutex);
    variables->changed = false;
    replace(&variables->seen, variables->current);
    pthread_mutex_unlock(&variables->mutex);
    variables->version++;
    digest(variables);
}

void variables_init(struct variables *variables, const struct user *user) {
    *variables = (struct variables){.user = user, .mutex = PTHREAD_MUTEX_INITIALIZER, .version = 1};
    digest(variables);
}

void variables_free(struct variables *variables) {
    struct assignments **slots[] = {&variables->seen, &variables->start, &variables->committed,
                                    &variables->lasting, &variables->current};
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        replace(slots[i], NULL);
    pthread_mutex_destroy(&variables->mutex);
}

/* ---- Setting. ---- */

/* Two or more words, with dots between. */
static bool is_custom_name(const char *name) {
    bool in_word = false;
    for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
        bool letter = *at >= 0x80 || *at == '_' || ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z');
        if (!letter && !(in_word && strchr("0123456789$.", *at)))
            return false;
        in_word = *at != '.';
    }
    return in_word && strlen(name) <= VARIABLE_MAX_NAME_SIZE;
}

static enum status check_settable(const struct variable *variable, const char *name,
                                  const char *value, struct error *err) {
    if (!variable && !strchr(name, '.'))
        return variables_refuse_unknown(name, err);
    if (!variable && !is_custom_name(name))
        return error_set(err, STATUS_INVALID, "invalid configuration parameter name \"%.128s\"",
                         name);
    if (variable && variable->role == VARIABLE_CONSTANT)
        return error_set(err, STATUS_FIXED_SETTING, "parameter \"%s\" cannot be changed",
                         variable->name);
    if (value && strlen(value) > VARIABLE_MAX_VALUE_SIZE)
        return error_set(err, STATUS_TOO_LARGE, "a value of %s is at most %d bytes long", name,
                         VARIABLE_MAX_VALUE_SIZE);
    if (value && !utf8_is_valid(bytes_of_string(value)))
        return error_set(err, STATUS_BAD_VALUE, "the value of %s is not UTF-8", name);
    return STATUS_OK;
}

/* Once a transaction has read something, it can only become read-only. */
static enum status check_mode(const struct variables *variables, const char *name,
                              const char *value, struct error *err) {
    bool is_access = strcmp(name, "transaction_read_only") == 0;
    if (!value)
        value = look_up(variables, NULL, name);
    if (!variables->modes_fixed || (is_access && strcmp(value, "on") == 0) ||
        strcmp(value, look_up(variables, variables->current, name)) == 0)
        return STATUS_OK;
    return error_set(err, STATUS_IN_TRANSACTION,
                     "%s must be set before the transaction's first query", name);
}

/* All or nothing. Under the mutex. */
static enum status store(struct variables *variables, const char *name, const char *value,
                         enum variable_scope scope, struct error *err) {
    struct assignments *current = retain(variables->current), *lasting = NULL;
    struct assignments *start = retain(variables->start), *committed = retain(variables->committed);
    bool same = variables->lasting == current;
    enum status status = assign(&current, name, value, err);
    replace(&lasting, same && scope != SCOPE_LOCAL ? current : variables->lasting);
    if (status == STATUS_OK && scope != SCOPE_LOCAL)
        status = assign(&lasting, name, value, err);
    if (status == STATUS_OK && scope == SCOPE_START)
        status = assign(&start, name, value, err);
    if (status == STATUS_OK && scope == SCOPE_START)
        status = assign(&committed, name, value, err);
    if (status == STATUS_OK) {
        replace(&variables->current, current);
        replace(&variables->lasting, lasting);
        replace(&variables->start, start);
        replace(&variables->committed, committed);
        variables->changed = true;
    }
    replace(&start, NULL);
    replace(&committed, NULL);
    replace(&current, NULL);
    replace(&lasting, NULL);
    return status;
}

static enum status set_spelled(struct variables *variables, const struct variable *variable,
                               const char *name, const char *value, enum variable_scope scope,
                               struct error *err) {
    enum status status = STATUS_OK;
    pthread_mutex_lock(&variables->mutex);
    if (!value && scope != SCOPE_START)
        value = find_value(variables->start, name);
    if (!value && scope != SCOPE_START && !variable)
        value = ""; /* as in PostgreSQL, a custom name stays known */
    if (variable && variable->role == VARIABLE_TRANSACTION) {
        scope = SCOPE_LOCAL;
        status = check_mode(variables, name, value, err);
    }
    if (status == STATUS_OK)
        status = store(variables, name, value, scope, err);
    pthread_mutex_unlock(&variables->mutex);
    return status;
}

enum status variables_set(struct variables *variables, const char *name, const char *value,
                          enum variable_scope scope, struct error *err) {
    const struct variable *variable = variable_find(name);
    struct buffer spelled = {0};
    enum status status = check_settable(variable, name, value, err);
    if (status == STATUS_OK && variable && value) {
        status = variable_spell(variable, value, variables->user, &spelled, err);
        value = buffer_string(&spelled);
    }
    if (status == STATUS_OK)
        status = buffer_check(&spelled, err);
    if (status == STATUS_OK)
        status =
            set_spelled(variables, variable, variable ? variable->name : name, value, scope, err);
    buffer_free(&spelled);
    return status;
}

enum status variables_reset(struct variables *variables, struct error *err) {
    enum status status = STATUS_OK;
    pthread_mutex_lock(&variables->mutex);
    struct assignments *current = retain(variables->start);
    for (size_t i = 0; status == STATUS_OK && i < variable_count; i++) {
        const char *name = variable_table[i].name;
        if (variable_table[i].role == VARIABLE_TRANSACTION)
            status = assign(&current, name, find_value(variables->current, name), err);
    }
    if (status == STATUS_OK) {
        replace(&variables->current, current);
        replace(&variables->lasting, variables->start);
        variables->changed = true;
    }
    replace(&current, NULL);
    pthread_mutex_unlock(&variables->mutex);
    variables_look(variables);
    return status;
}

/* ---- Transactions. ---- */

void variables_end_transaction(struct variables *variables, bool commits) {
    variables->modes_fixed = false;
    pthread_mutex_lock(&variables->mutex);
    if (variables->current != variables->committed || variables->lasting != variables->committed) {
        struct assignments *kept = commits ? variables->lasting : variables->committed;
        replace(commits ? &variables->committed : &variables->lasting, kept);
        replace(&variables->current, kept);
        variables->changed = true;
    }
    pthread_mutex_unlock(&variables->mutex);
    variables_look(variables);
}

struct variables_mark variables_mark(struct variables *variables) {
    pthread_mutex_lock(&variables->mutex);
    struct variables_mark mark = {retain(variables->lasting), retain(variables->current)};
    pthread_mutex_unlock(&variables->mutex);
    return mark;
}

void variables_rewind(struct variables *variables, const struct variables_mark *mark) {
    pthread_mutex_lock(&variables->mutex);
    replace(&variables->lasting, mark->lasting);
    replace(&variables->current, mark->current);
    variables->changed = true;
    pthread_mutex_unlock(&variables->mutex);
    variables_look(variables);
}

size_t variables_mark_size(const struct variables_mark *mark,
                           const struct variables_mark *earlier) {
    size_t size = 0;
    if (mark->lasting && (!earlier || mark->lasting != earlier->lasting))
        size += mark->lasting->size;
    if (mark->current && (!earlier || mark->current != earlier->current))
        size += mark->current->size;
    return size;
}

void variables_mark_free(struct variables_mark *mark) {
    replace(&mark->lasting, NULL);
    replace(&mark->current, NULL);
}

/* ---- From one session to another. ---- */

bool variables_next(struct variables *variables, const char **name, const char **value) {
    if (!*name)
        variables_look(variables);
    const struct assignments *set = variables->seen;
    if (!set)
        return false;
    *name = *name ? after(after(*name)) : set->text;
    if (*name == set->text + set->size)
        return false;
    *value = after(*name);
    return true;
}

struct variables_saved variables_save(struct variables *variables) {
    pthread_mutex_lock(&variables->mutex);
    struct variables_saved saved = {retain(variables->start), retain(variables->committed)};
    pthread_mutex_unlock(&variables->mutex);
    return saved;
}

void variables_adopt(struct variables *variables, const struct variables_saved *saved) {
    pthread_mutex_lock(&variables->mutex);
    replace(&variables->start, saved->start);
    replace(&variables->committed, saved->committed);
    pthread_mutex_unlock(&variables->mutex);
    variables_rewind(variables, &(struct variables_mark){saved->committed, saved->committed});
}

size_t variables_saved_size(const struct variables_saved *saved) {
    return variables_mark_size(&(struct variables_mark){saved->start, saved->committed}, NULL);
}

void variables_saved_free(struct variables_saved *saved) {
    replace(&saved->start, NULL);
    replace(&saved->committed, NULL);
}
