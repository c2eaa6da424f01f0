/* The tables of a FROM clause. */
#include <stdio.h>

#include "sql/pg/rewrite_state.h"

size_t rewrite_name_end(const struct rewriter *r, size_t first) {
    size_t last = first;
    while ((last - first) / 2 + 1 < REWRITE_MAX_NAME_PARTS && rewrite_is(r, last + 1, ".") &&
           rewrite_name(r, last + 2).size > 0)
        last += 2;
    return last;
}

void rewrite_users_table(struct rewriter *r, size_t first, size_t last) {
    r->reads_tables = true;
    if (last == first || last - first > 4)
        return;
    struct bytes schema = rewrite_name(r, last - 2);
    bool is_main = r->options.public_is_main && bytes_is_nocase(schema, "public");
    r->names_public |= is_main;
    if (is_main)
        rewrite_replace(r, last - 2, last - 2, "main");
    else if (name_is_among(schema, " pg_temp pg_temp_1 "))
        rewrite_replace(r, first, last - 2, "temp");
}

bool rewrite_is_users(struct rewriter *r, struct bytes name, bool macro) {
    char text[64]; /* none of the catalog's names is longer */
    (void)snprintf(text, sizeof text, "%.*s", BYTES_ARG(name));
    return r->options.is_users && r->options.is_users(r->options.context, text, macro);
}

static bool is_hidden_by_user(struct rewriter *r, struct bytes name) {
    for (size_t i = 0; i < r->cte_count; i++)
        if (names_match(rewrite_name(r, r->ctes[i]), name))
            return true;
    return rewrite_is_users(r, name, false);
}

/* Returns the catalog's relation, or NULL for any other. */
static const struct pg_object *relation(struct rewriter *r, size_t first, size_t last) {
    struct bytes name = rewrite_name(r, last);
    enum pg_schema schema = PG_CATALOG;
    bool ours = last > first ? name_is_catalog_schema(rewrite_name(r, last - 2), &schema)
                             : pg_has_relation(schema, name) && !is_hidden_by_user(r, name);
    struct bytes database = last - first == 4 ? rewrite_name(r, first) : (struct bytes){0};
    if (!ours || r->options.stored || bytes_is_nocase(database, "system")) {
        rewrite_users_table(r, first, last);
        return NULL;
    }
    const struct pg_definition *found = pg_definition_find(schema, name, false);
    if (!found) /* or DuckDB's own relation of that name would answer */
        rewrite_fail(r, STATUS_NO_TABLE, "relation \"%.*s.%.*s\" does not exist",
                     BYTES_ARG(rewrite_name(r, last - 2)), BYTES_ARG(name));
    if (database.size > 0 && r->options.database && !bytes_is_nocase(database, r->options.database))
        rewrite_fail(r, STATUS_UNSUPPORTED,
                     "%.*s describes only the current database; USE %.*s first",
                     BYTES_ARG(rewrite_name(r, last - 2)), BYTES_ARG(database));
    r->reads_catalog = true;
    rewrite_replace(r, first, last - 1 + (last == first), "");
    rewrite_replace(r, last, last,
                    rewrite_format(r, "%s.%.*s",
                                   schema == PG_CATALOG ? PG_CATALOG_SCHEMA : PG_INFORMATION_SCHEMA,
                                   BYTES_ARG(rewrite_token(r, last).text)));
    return found ? &found->object : NULL;
}

/* DuckDB's words that may follow a table are aliases only where they cannot be anything else. */
static bool at_bare_alias(const struct rewriter *r) {
    struct token token = rewrite_token(r, r->at);
    if (!token_is_reserved_by_duckdb(token))
        return token_is_identifier(token) && !token_is(token, "SET");
    if (!r->postgres || rewrite_is(r, r->at + 1, "("))
        return false;
    return !TOKEN_IS_ANY(token, "ANTI", "SEMI", "ASOF", "POSITIONAL") ||
           !REWRITE_IS_ANY(r, r->at + 1, "JOIN", "LEFT", "RIGHT", "FULL", "INNER");
}

/* Returns its place, or 0 if there is none. */
static size_t take_alias(struct rewriter *r) {
    if (!(rewrite_accept(r, "AS") ? rewrite_name(r, r->at).size > 0 : at_bare_alias(r)))
        return 0;
    struct token alias = rewrite_token(r, r->at);
    if (r->postgres && token_is_reserved_by_duckdb(alias))
        rewrite_replace(r, r->at, r->at, rewrite_format(r, "\"%.*s\"", BYTES_ARG(alias.text)));
    return r->at++;
}

bool rewrite_column_aliases(struct rewriter *r) {
    if (!rewrite_is(r, r->at, "("))
        return false;
    size_t closer = r->lexemes[r->at].closer;
    rewrite_note_names(r, r->at, closer);
    r->at = closer + 1;
    return true;
}

/* DuckDB would take the number for a count of rows, which these methods refuse. */
static void sample(struct rewriter *r) {
    size_t size = r->at + 3;
    if (rewrite_is(r, r->at, "TABLESAMPLE") &&
        REWRITE_IS_ANY(r, r->at + 1, "SYSTEM", "BERNOULLI") && rewrite_is(r, size - 1, "(") &&
        rewrite_token(r, size).kind == TOKEN_NUMBER && rewrite_is(r, size + 1, ")"))
        rewrite_wrap(r, size, size, NULL, " PERCENT");
}

/* A subquery, or tables joined in brackets. */
static void bracketed(struct rewriter *r, enum role role) {
    size_t closer = r->lexemes[r->at].closer;
    if (REWRITE_IS_ANY(r, r->at + 1, "SELECT", "WITH", "FROM", "VALUES", "TABLE", "DESCRIBE",
                       "SUMMARIZE", "SHOW", "PIVOT", "UNPIVOT")) {
        (void)rewrite_bracket(r, role);
    } else if (rewrite_descend(r)) {
        r->at++;
        rewrite_table(r, role);
        (void)rewrite_clauses(r, role);
        r->depth--;
        if (r->status == STATUS_OK)
            r->at = closer + 1;
    }
}

void rewrite_table(struct rewriter *r, enum role role) {
    (void)(rewrite_accept(r, "LATERAL") || rewrite_accept(r, "ONLY"));
    size_t prefix = rewrite_is(r, r->at + 1, ":") ? r->at : 0; /* alias: table */
    r->at += prefix ? 2 : 0;
    size_t last = rewrite_name_end(r, r->at);
    const struct pg_object *ours = NULL;
    bool names_column = false;
    if (rewrite_is(r, r->at, "(")) {
        bracketed(r, role);
    } else if (!token_is_identifier(rewrite_token(r, r->at))) {
        r->reads_tables |= rewrite_token(r, r->at).kind == TOKEN_STRING;
        return;
    } else if (rewrite_is(r, last + 1, "(")) {
        names_column = rewrite_table_call(r, last);
        if (rewrite_is(r, r->at, "WITH") && rewrite_is(r, r->at + 1, "ORDINALITY"))
            r->at += 2;
    } else {
        size_t first = r->at;
        r->at = last + 1;
        ours = relation(r, first, last);
    }

    size_t alias = take_alias(r);
    if (alias && !rewrite_column_aliases(r) && names_column)
        rewrite_wrap(r, alias, alias, NULL,
                     rewrite_format(r, "(\"%.*s\")", BYTES_ARG(rewrite_name(r, alias))));
    alias = prefix ? prefix : alias;
    sample(r);
    if (ours && !r->editing && r->relation_count < REWRITE_MAX_NOTES)
        r->relations[r->relation_count++] =
            (struct relation_note){alias ? alias : last, r->select, ours};
}
