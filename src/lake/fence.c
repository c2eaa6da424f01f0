#include "lake/fence.h"

#include <stdlib.h>

#include "lake/state.h"

enum status footprint_add(struct footprint **first, struct lake_table *table,
                          const struct batch *batch, struct error *err) {
    struct footprint *found = *first;
    while (found && found->table != table)
        found = found->next;
    if (!found) {
        if (!(found = calloc(1, sizeof *found + table->columns->count)))
            return error_no_memory(err);
        found->table = lake_table_retain(table);
        found->next = *first;
        *first = found;
    }
    for (size_t i = 0; i < table->columns->count; i++)
        found->has_null[i] |= batch->columns[i].null_count > 0;
    return STATUS_OK;
}

void footprints_free(struct footprint *first) {
    for (struct footprint *next; first; first = next) {
        next = first->next;
        lake_table_release(first->table);
        free(first);
    }
}

void footprints_forget(struct footprint **first, uint64_t table) {
    for (struct footprint **link = first, *rows; (rows = *link);) {
        if (rows->table->id != table) {
            link = &rows->next;
            continue;
        }
        *link = rows->next;
        rows->next = NULL;
        footprints_free(rows);
    }
}

/* The first NOT NULL one of `columns` in which the staged rows would have a NULL. */
static const struct field *find_breach(const struct footprint *rows, const struct schema *columns) {
    const struct schema *staged = rows->table->columns;
    for (size_t i = 0; staged != columns && i < columns->count; i++) {
        const struct field *column = &columns->fields[i];
        if (!column->not_null)
            continue;
        const struct field *old = fields_find_id(staged->fields, staged->count, column->id);
        if (old ? rows->has_null[old - staged->fields] : !column->initial)
            return column;
    }
    return NULL;
}

static enum status check(struct lake *lake, const struct footprint *rows, struct error *err) {
    struct fence *fence = &lake->fence;
    const struct lake_table *now = lake_contents_table_by_id(lake->contents, rows->table->id);
    const struct field *breach = now ? find_breach(rows, now->columns) : NULL;
    if (!breach && fence->columns && fence->table == rows->table->id &&
        (breach = find_breach(rows, fence->columns)) && !fence->sealed) {
        fence->breach = breach;
        return STATUS_OK;
    }
    if (!breach)
        return STATUS_OK;
    return error_set(err, STATUS_NOT_NULL,
                     "column \"%s\" of table \"%s\" became NOT NULL during this write, which "
                     "leaves it NULL",
                     breach->name, rows->table->name);
}

enum status fence_admit(struct lake *lake, const struct footprint *first, unsigned *ticket,
                        struct error *err) {
    enum status status = STATUS_OK;
    pthread_mutex_lock(&lake->mutex);
    for (; !status && first; first = first->next)
        status = check(lake, first, err);
    if (!status)
        lake->fence.admitted[ *ticket = lake->fence.turn]++;
    pthread_mutex_unlock(&lake->mutex);
    return status;
}

enum status fence_check(struct lake *lake, const struct footprint *first, struct error *err) {
    enum status status = STATUS_OK;
    pthread_mutex_lock(&lake->mutex);
    for (; !status && first; first = first->next)
        status = lake_contents_table_by_id(lake->contents, first->table->id)
                     ? check(lake, first, err)
                     : error_set(err, STATUS_NO_TABLE, "table \"%s\" was dropped during this write",
                                 first->table->name);
    pthread_mutex_unlock(&lake->mutex);
    return status;
}

void fence_leave(struct lake *lake, unsigned ticket) {
    pthread_mutex_lock(&lake->mutex);
    if (--lake->fence.admitted[ticket] == 0 && ticket != lake->fence.turn)
        pthread_cond_broadcast(&lake->changed);
    pthread_mutex_unlock(&lake->mutex);
}

static enum status await_last_turn(struct lake *lake, const struct waiting *waiting,
                                   struct error *err) {
    enum status status = STATUS_OK;
    while (!status && lake->fence.admitted[!lake->fence.turn] > 0)
        status = lock_wait_a_little(lake, waiting, err);
    return status;
}

enum status fence_raise(struct lake *lake, uint64_t table, struct schema *columns,
                        struct lake_wait wait, struct error *err) {
    struct waiting waiting = lock_start_waiting(wait, "writes to commit");
    struct fence *fence = &lake->fence;
    pthread_mutex_lock(&lake->mutex);
    /* An earlier change may have given up its wait. */
    enum status status = await_last_turn(lake, &waiting, err);
    if (!status) {
        schema_release(fence->columns);
        fence->table = table;
        fence->columns = schema_retain(columns);
        fence->breach = NULL;
        fence->sealed = false;
        fence->turn = !fence->turn;
        status = await_last_turn(lake, &waiting, err);
    }
    pthread_mutex_unlock(&lake->mutex);
    return status;
}

enum status fence_seal(struct lake *lake, struct error *err) {
    struct fence *fence = &lake->fence;
    enum status status = STATUS_OK;
    pthread_mutex_lock(&lake->mutex);
    if (fence->columns && fence->breach)
        status = error_set(err, STATUS_NOT_NULL,
                           "column \"%s\" contains null values, which have only just arrived",
                           fence->breach->name);
    else
        fence->sealed = fence->columns != NULL;
    pthread_mutex_unlock(&lake->mutex);
    return status;
}

void fence_lower(struct lake *lake) {
    pthread_mutex_lock(&lake->mutex);
    if (!lake->fence.sealed) {
        schema_release(lake->fence.columns);
        lake->fence.columns = NULL;
    }
    pthread_mutex_unlock(&lake->mutex);
}

void fence_settle(struct lake *lake) {
    pthread_mutex_lock(&lake->mutex);
    lake->fence.sealed = false;
    pthread_mutex_unlock(&lake->mutex);
}
