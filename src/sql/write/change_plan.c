#include "sql/write/change_plan.h"

#include <inttypes.h>

#include "base/quote.h"
#include "sql/write/cell.h"

#define ACTION_COLUMN "__weir_action"
#define IN_SOURCE_COLUMN "__weir_in_source"

/* ---- MERGE's source. ---- */

static const char *source_column(struct change_plan *plan, const char *name) {
    struct buffer sql = {0};
    if (plan->change.source_name.size > 0)
        buffer_printf(&sql, "%.*s.", BYTES_ARG(plan->change.source_name));
    quote_sql_name(&sql, name);
    const char *text = sql.failed ? NULL : arena_string(&plan->arena, buffer_bytes(&sql));
    buffer_free(&sql);
    return text;
}

bool plan_needs_source(const struct change_plan *plan, struct part *query) {
    bool needs = false;
    for (size_t i = 0; i < plan->change.action_count; i++)
        needs |= plan->change.actions[i].whole_row != ROW_LISTED;
    if (!needs)
        return false;
    part_add(query, plan->change.with);
    buffer_add_string(&query->sql, " FROM ");
    part_add(query, plan->change.source);
    buffer_add_string(&query->sql, " LIMIT 0");
    return true;
}

enum status plan_take_source(struct change_plan *plan, const struct schema *source,
                             struct error *err) {
    for (size_t i = 0; i < plan->change.action_count; i++) {
        struct action *action = &plan->change.actions[i];
        for (size_t j = source->count; action->whole_row != ROW_LISTED && j-- > 0;) {
            struct assignment *made = arena_alloc(&plan->arena, 1, sizeof *made);
            const char *name = arena_string(&plan->arena, bytes_of_string(source->fields[j].name));
            const char *value = name ? source_column(plan, name) : NULL;
            if (!made || !value)
                return error_no_memory(err);
            *made = (struct assignment){action->whole_row == ROW_BY_NAME ? name : NULL,
                                        bytes_of_string(value), action->assignments};
            action->assignments = made;
        }
    }
    return STATUS_OK;
}

/* MERGE's INSERT sees only the source, but the query has the target's columns as well. */
static enum status point_at_source(struct change_plan *plan, struct cell *value,
                                   struct error *err) {
    struct parser p = parser_of(value->text, &plan->arena, err);
    if (value->kind != CELL_EXPRESSION || parser_peek(&p).kind != TOKEN_END ||
        (p.token.kind != TOKEN_WORD && p.token.kind != TOKEN_QUOTED_NAME))
        return STATUS_OK;
    const char *name = parser_name(&p);
    const struct schema *target = plan->table->columns;
    if (p.status != STATUS_OK || !fields_find(target->fields, target->count, bytes_of_string(name)))
        return p.status;
    const char *qualified = source_column(plan, name);
    if (!qualified)
        return error_no_memory(err);
    value->text = bytes_of_string(qualified);
    return STATUS_OK;
}

/* ---- Each action's columns. ---- */

static enum status find_assigned(const struct lake_table *table, const char *name, size_t position,
                                 const struct field **out, struct error *err) {
    const struct schema *all = table->columns;
    if (!name && position >= all->count)
        return error_set(err, STATUS_SYNTAX, "there are more values than target columns");
    *out =
        name ? fields_find(all->fields, all->count, bytes_of_string(name)) : &all->fields[position];
    return *out ? STATUS_OK
                : error_set(err, STATUS_NO_COLUMN, "column \"%s\" of table \"%s\" does not exist",
                            name, table->name);
}

static enum status plan_action(struct change_plan *plan, const struct action *action,
                               struct planned_action *out, struct error *err) {
    const struct schema *all = plan->table->columns;
    struct field *fields = arena_alloc(&plan->arena, KEY_WIDTH + all->count, sizeof *fields);
    struct cell *values = arena_alloc(&plan->arena, all->count, sizeof *values);
    bool *seen = arena_alloc(&plan->arena, all->count, sizeof *seen);
    if (!fields || !values || !seen)
        return error_no_memory(err);
    memset(seen, 0, all->count);
    size_t count = 0;
    if (action->kind != ACTION_INSERT) {
        fields[count++] = (struct field){KEY_OFFSET, {TYPE_INT64}};
        fields[count++] = (struct field){KEY_ROW, {TYPE_INT64}};
        fields[count++] = (struct field){KEY_STORED_OFFSET, {TYPE_INT64}};
        fields[count++] = (struct field){KEY_STORED_TIME, {TYPE_TIMESTAMPTZ}};
    }
    *out =
        (struct planned_action){.key_width = count, .values = values, .first_value = plan->width};
    for (const struct assignment *a = action->assignments; a; a = a->next) {
        const struct field *column = NULL;
        if (find_assigned(plan->table, a->column, out->assigned, &column, err) != STATUS_OK)
            return error_status(err);
        if (seen[column - all->fields])
            return error_set(err, STATUS_SYNTAX, "multiple assignments to the same column \"%s\"",
                             column->name);
        seen[column - all->fields] = true;
        struct parser p = parser_of(a->value, NULL, err);
        struct cell *value = &values[out->assigned++];
        *value = cell_parse(&p, &column->type);
        if (action->kind == ACTION_INSERT && point_at_source(plan, value, err) != STATUS_OK)
            return error_status(err);
        fields[count++] = *column;
    }
    if (action->whole_row == ROW_BY_POSITION && out->assigned != all->count)
        return error_set(err, STATUS_SYNTAX, "the source has fewer columns than table \"%s\"",
                         plan->table->name);
    bool takes_all = action->kind == ACTION_UPDATE || plan->change.returning.size > 0;
    for (size_t i = 0; takes_all && i < all->count; i++)
        if (!seen[i])
            fields[count++] = all->fields[i];
    plan->width += count - out->key_width;
    return schema_create(fields, count, &out->columns, err);
}

enum status plan_make(struct change_plan *plan, const struct route *route, struct error *err) {
    plan->lake = route->lake;
    plan->width = KEY_WIDTH + change_is_merge(&plan->change);
    enum status status =
        lake_find_table(route->lake, route->schema, route->name, &plan->table, err);
    for (size_t i = 0; status == STATUS_OK && i < plan->change.action_count; i++)
        status = plan_action(plan, &plan->change.actions[i], &plan->actions[i], err);
    return status;
}

void plan_free(struct change_plan *plan) {
    for (size_t i = 0; i < CHANGE_MAX_ACTIONS; i++)
        schema_release(plan->actions[i].columns);
    lake_table_release(plan->table);
    arena_free(&plan->arena);
}

/* ---- The query. ---- */

static void add_text(const struct change_plan *plan, struct part *query, struct bytes text) {
    part_add_about(query, text, plan->lake, plan->table);
}

static void add_expression(const struct change_plan *plan, struct part *query, struct bytes text) {
    buffer_add_byte(&query->sql, '(');
    add_text(plan, query, text);
    buffer_add_byte(&query->sql, ')');
}

static void write_alias(const struct change_plan *plan, struct buffer *sql) {
    quote_sql_name(sql, plan->change.alias ? plan->change.alias : plan->table->name);
}

/* Offsets tell apart the rows that Weir wrote, and row ids those of other programs. The ids would
 * not do alone: DuckLake repeats those of rows that one transaction inserted and updated, and a
 * column of that name hides them. */
void plan_write_row_key(const struct change_plan *plan, struct buffer *sql) {
    const struct schema *columns = plan->table->columns;
    buffer_add_string(sql, fields_find(columns->fields, columns->count, bytes_of_string("rowid"))
                               ? "0"
                               : "CASE WHEN t." LAKE_OFFSET_COLUMN " < 0 THEN 0 ELSE t.rowid END");
}

static void write_target(const struct change_plan *plan, const struct correction *correction,
                         struct buffer *sql) {
    if (correction) {
        buffer_printf(sql,
                      "(SELECT coalesce(" LAKE_OFFSET_COLUMN ", %" PRId64 ") AS " KEY_OFFSET ", ",
                      KEY_NO_OFFSET);
        plan_write_row_key(plan, sql);
    } else {
        buffer_add_string(sql, "(SELECT 0 AS " KEY_OFFSET ", 0");
    }
    buffer_printf(sql, " AS " KEY_ROW ", %s AS " KEY_STORED_OFFSET ", %s AS " KEY_STORED_TIME ", ",
                  correction ? LAKE_OFFSET_COLUMN : "0", correction ? LAKE_TIME_COLUMN : "0");
    columns_write_list(sql, plan->table->columns, !correction);
    if (correction) {
        buffer_add_string(sql, " FROM ");
        correction_write_table(sql, correction, plan->table);
        buffer_add_string(sql, " AS t");
    }
    buffer_add_string(sql, ") AS ");
    write_alias(plan, sql);
}

/* A literal stays text, and so is read as its column's type, exactly as in VALUES. */
static void write_value(const struct change_plan *plan, const struct cell *cell,
                        const struct field *column, struct part *query) {
    struct buffer *sql = &query->sql;
    if (cell->kind == CELL_DEFAULT && column->default_sql) {
        default_write_sql(sql, column);
    } else if (cell->kind == CELL_DEFAULT) {
        buffer_add_string(sql, "NULL");
    } else if (cell->kind == CELL_LITERAL && cell->token.kind == TOKEN_NUMBER) {
        buffer_printf(sql, "'%s%.*s'", cell->negative ? "-" : "", BYTES_ARG(cell->token.text));
    } else if (cell->kind == CELL_LITERAL) {
        buffer_add_bytes(sql, cell->token.text);
    } else {
        add_expression(plan, query, cell->text);
        buffer_add_string(sql, cell->kind == CELL_BLOB_LITERAL ? "::BLOB" : "");
    }
}

static void write_values(const struct change_plan *plan, size_t number, struct part *query) {
    const struct planned_action *action = &plan->actions[number];
    struct buffer *sql = &query->sql;
    bool merges = change_is_merge(&plan->change);
    for (size_t i = 0; action->key_width + i < action->columns->count; i++) {
        const struct field *column = &action->columns->fields[action->key_width + i];
        buffer_add_string(sql, ", ");
        if (merges)
            buffer_printf(sql, "CASE WHEN " ACTION_COLUMN " = %zu THEN ", number);
        if (i < action->assigned) {
            write_value(plan, &action->values[i], column, query);
        } else {
            write_alias(plan, sql);
            buffer_add_byte(sql, '.');
            quote_sql_name(sql, column->name);
        }
        buffer_printf(sql, "%s AS __weir_value_%zu", merges ? " END" : "", action->first_value + i);
    }
}

static bool has_match(const struct row_change *change, enum action_match match) {
    for (size_t i = 0; i < change->action_count; i++)
        if (change->actions[i].match == match)
            return true;
    return false;
}

static void write_choice(const struct change_plan *plan, struct part *query) {
    static const char *const tests[] = {
        [WHEN_MATCHED] = KEY_OFFSET " IS NOT NULL AND " IN_SOURCE_COLUMN,
        [WHEN_ONLY_IN_SOURCE] = KEY_OFFSET " IS NULL",
        [WHEN_ONLY_IN_TARGET] = IN_SOURCE_COLUMN " IS NULL",
    };
    buffer_add_string(&query->sql, "CASE");
    for (size_t i = 0; i < plan->change.action_count; i++) {
        const struct action *action = &plan->change.actions[i];
        buffer_printf(&query->sql, " WHEN %s", tests[action->match]);
        if (action->condition.size > 0) {
            buffer_add_string(&query->sql, " AND ");
            add_expression(plan, query, action->condition);
        }
        if (action->kind == ACTION_NOTHING)
            buffer_add_string(&query->sql, " THEN NULL");
        else
            buffer_printf(&query->sql, " THEN %zu", i);
    }
    buffer_add_string(&query->sql, " END");
}

static void write_merge_source(const struct change_plan *plan, struct part *query) {
    static const char *const joins[2][2] = {{"INNER", "RIGHT"}, {"LEFT", "FULL"}};
    const struct row_change *change = &plan->change;
    struct buffer *sql = &query->sql;
    buffer_printf(
        sql, " %s JOIN (",
        joins[has_match(change, WHEN_ONLY_IN_TARGET)][has_match(change, WHEN_ONLY_IN_SOURCE)]);
    add_text(plan, query, change->source);
    buffer_add_string(sql, " CROSS JOIN (SELECT true AS " IN_SOURCE_COLUMN ") AS __weir_source) ");
    add_text(plan, query, change->join);
    buffer_add_string(sql, " CROSS JOIN LATERAL (SELECT ");
    write_choice(plan, query);
    buffer_add_string(sql, " AS " ACTION_COLUMN ") AS __weir_choice"
                           " WHERE " ACTION_COLUMN " IS NOT NULL"
                           " QUALIFY CASE WHEN " KEY_OFFSET " IS NULL"
                           " OR count(*) OVER (PARTITION BY " KEY_OFFSET ", " KEY_ROW ") = 1"
                           " THEN true ELSE system.main.error("
                           "'MERGE command cannot affect row a second time') END");
}

void plan_write_query(const struct change_plan *plan, const struct correction *correction,
                      struct part *query) {
    const struct row_change *change = &plan->change;
    struct buffer *sql = &query->sql;
    bool merges = change_is_merge(change), joins = !merges && change->source.size > 0;
    part_add(query, change->with);
    /* A row that matches several of the source's changes once, as in PostgreSQL. */
    buffer_printf(
        sql, " SELECT %s " KEY_OFFSET ", " KEY_ROW ", " KEY_STORED_OFFSET ", " KEY_STORED_TIME "%s",
        joins ? "DISTINCT ON (" KEY_OFFSET ", " KEY_ROW ")" : "",
        merges ? ", CAST(" ACTION_COLUMN " AS INTEGER)" : "");
    for (size_t i = 0; i < change->action_count; i++)
        write_values(plan, i, query);
    buffer_add_string(sql, " FROM ");
    write_target(plan, correction, sql);
    if (merges)
        write_merge_source(plan, query);
    if (joins) {
        buffer_add_string(sql, ", ");
        add_text(plan, query, change->source);
    }
    if (change->where.size > 0) {
        buffer_add_string(sql, " WHERE ");
        add_expression(plan, query, change->where);
    }
}
