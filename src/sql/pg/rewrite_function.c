/* Calls of functions. */
#include "sql/pg/rewrite_state.h"

/* What some of PostgreSQL's functions are in DuckDB: text for the name and its opening bracket,
 * and for the closing one. */
static const struct respelling {
    const char *name, *open, *close;
    bool gives_subscripts;
    bool duckdb_differs; /* it has a function of that name, so only a catalog query is respelled */
} respellings[] = {
    {"generate_series", "unnest(generate_series(", "))", .duckdb_differs = true},
    {"generate_subscripts", "generate_subscripts(", ")", true, .duckdb_differs = true},
    {"array_length", "nullif(array_length(", "), 0)", .duckdb_differs = true},
    {"array_upper", "CAST(nullif(array_length(", "), 0) AS INTEGER)", true},
    {"array_lower", "CAST(sign(nullif(array_length(", "), 0)) AS INTEGER)", true},
    {"cardinality", "len(", ")", .duckdb_differs = true},
    {"btrim", "trim(", ")"},
    {"json_build_object", "json_object(", ")"},
    {"jsonb_build_object", "json_object(", ")"},
    {"json_build_array", "json_array(", ")"},
    {"jsonb_build_array", "json_array(", ")"},
    {"json_agg", "to_json(array_agg(", "))"},
    {"jsonb_agg", "to_json(array_agg(", "))"},
    {"regexp_split_to_table", "unnest(regexp_split_to_array(", "))", .duckdb_differs = true},
    {"_pg_expandarray", "unnest(list_transform(",
     ", lambda element, place: {'x': element, 'n': CAST(place AS INTEGER)}))"},
};

static const struct respelling *find_respelling(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(respellings); i++)
        if (bytes_is_nocase(name, respellings[i].name))
            return &respellings[i];
    return NULL;
}

/* DuckDB has these too, with meanings that its own queries count on. */
static bool means_something_else(struct bytes name) {
    return name_is_among(name, " format pg_typeof ");
}

/* The session's functions, which clients read by PostgreSQL's name for the column. */
static bool is_read_by_name(struct bytes name) {
    return name_is_among(name, " current_setting set_config pg_backend_pid pg_cancel_backend"
                               " pg_terminate_backend pg_advisory_unlock_all ");
}

static bool takes_template(struct bytes name) {
    return name_is_among(name, " to_char to_date to_timestamp ");
}

bool function_needs_rewrite(struct bytes name) {
    const struct respelling *respelling = find_respelling(name);
    if (respelling)
        return !respelling->duckdb_differs;
    return is_read_by_name(name) || takes_template(name) ||
           name_is_among(name, " array_remove regexp_match regexp_matches ") ||
           pg_has_function(PG_CATALOG, name) || pg_has_table_function(PG_CATALOG, name);
}

struct callee {
    size_t first, last;
    struct bytes name;
    enum pg_schema schema;
    bool qualified; /* by a schema of the catalog's */
    bool is_users;
    bool postgres;            /* it has PostgreSQL's meaning */
    bool is_scalar, is_table; /* in our catalog */
    const struct respelling *respelling;
};

/* A bare name that DuckDB lacks may be the user's macro, which asking the database would show. */
static bool may_be_users(struct bytes name) {
    return function_needs_rewrite(name) && !name_starts_with(name, "pg_") &&
           !name_starts_with(name, "current_") &&
           !name_is_among(name,
                          " version session_user set_config to_timestamp format regexp_matches ");
}

static struct callee find_callee(struct rewriter *r, size_t last) {
    struct callee f = {r->at, last, rewrite_name(r, last)};
    f.qualified = last > f.first && name_is_catalog_schema(rewrite_name(r, last - 2), &f.schema);
    f.is_users =
        last > f.first ? !f.qualified : may_be_users(f.name) && rewrite_is_users(r, f.name, true);
    if (f.is_users)
        return f;
    f.postgres = f.qualified || r->postgres;
    bool ours = !r->options.stored && (f.postgres || !means_something_else(f.name));
    f.is_scalar = ours && pg_has_function(f.schema, f.name);
    f.is_table = ours && pg_has_table_function(f.schema, f.name);
    f.respelling = find_respelling(f.name);
    bool unnested = rewrite_is(r, f.first - 1, "(") && rewrite_is(r, f.first - 2, "unnest");
    if (f.respelling && f.respelling->duckdb_differs && (!f.postgres || unnested))
        f.respelling = NULL;
    return f;
}

/* Sends the call to our catalog's function, or else to DuckDB's. */
static void direct(struct rewriter *r, const struct callee *f) {
    if (f->is_scalar || f->is_table)
        rewrite_replace(
            r, f->first, f->last,
            rewrite_format(r, "%s.%.*s",
                           f->schema == PG_CATALOG ? PG_CATALOG_SCHEMA : PG_INFORMATION_SCHEMA,
                           BYTES_ARG(rewrite_token(r, f->last).text)));
    else if (f->qualified || is_read_by_name(f->name))
        rewrite_replace(r, f->first, f->last,
                        rewrite_format(r, "%.*s", BYTES_ARG(rewrite_token(r, f->last).text)));
}

/* The arguments of a function that makes text of any value. */
static void printed_arguments(struct rewriter *r) {
    size_t closer = r->lexemes[r->at].closer;
    if (!rewrite_descend(r))
        return;
    r->at++;
    while (!rewrite_at_end(r)) {
        struct term argument = rewrite_expression(r);
        if (argument.flavour.reg)
            rewrite_print(r, &argument);
    }
    r->depth--;
    if (r->status == STATUS_OK)
        r->at = closer + 1;
}

/* Returns the first. */
static struct term arguments(struct rewriter *r, const struct callee *f) {
    r->at = f->last + 1;
    if (!name_is_among(f->name, " format concat concat_ws array_to_string "))
        return rewrite_bracket(r, bytes_is_nocase(f->name, "exists") ? ROLE_VALUE : ROLE_ARGUMENTS);
    printed_arguments(r);
    return (struct term){0};
}

static void respell(struct rewriter *r, const struct callee *f, const struct term *argument) {
    size_t close = r->at - 1;
    rewrite_replace(r, f->first, f->last + 1, f->respelling->open);
    rewrite_replace(r, close, close, f->respelling->close);
    if (f->respelling->gives_subscripts && argument->flavour.from_zero)
        rewrite_wrap(r, f->first, close, "(", " - 1)");
}

static struct flavour flavour_of_result(struct bytes function, struct flavour argument) {
    static const char *const finders[] = {"to_regclass", "to_regtype", "to_regproc",
                                          "to_regnamespace", "to_regrole"};
    for (size_t i = 0; i < COUNT_OF(finders); i++)
        if (bytes_is_nocase(function, finders[i]))
            return (struct flavour){finders[i] + strlen("to_")};
    if (name_is_among(function, " coalesce nullif min max unnest "))
        return (struct flavour){argument.reg,
                                argument.list && !bytes_is_nocase(function, "unnest")};
    if (argument.reg && bytes_is_nocase(function, "array_agg"))
        return (struct flavour){argument.reg, .list = true};
    return (struct flavour){0};
}

/* WITHIN GROUP, FILTER and OVER. */
static void aggregate_clauses(struct rewriter *r) {
    if (rewrite_is(r, r->at, "WITHIN") && rewrite_is(r, r->at + 1, "GROUP") &&
        rewrite_is(r, r->at + 2, "(")) {
        r->at += 2;
        (void)rewrite_bracket(r, ROLE_ARGUMENTS);
    }
    if (rewrite_is(r, r->at + 1, "(") && rewrite_accept(r, "FILTER"))
        (void)rewrite_bracket(r, ROLE_ARGUMENTS);
    if (!rewrite_accept(r, "OVER"))
        return;
    if (rewrite_is(r, r->at, "("))
        (void)rewrite_bracket(r, ROLE_ARGUMENTS);
    else
        r->at += token_is_identifier(rewrite_token(r, r->at));
}

/* DuckDB's current_setting(name) cannot be replaced, and still serves DuckDB's own settings. */
static bool reads_variable(struct rewriter *r, const struct callee *f, const struct term *name) {
    if (!bytes_is_nocase(f->name, "current_setting") || name->last + 2 != r->at ||
        !r->options.is_variable || r->options.stored)
        return false;
    if (name->form != FORM_STRING)
        return true;
    struct buffer text = {0};
    token_decode(rewrite_token(r, name->first), &text);
    return r->options.is_variable(rewrite_keep(r, &text));
}

/* substring(text FROM 'pattern') is its first group, or else the whole match, or NULL. */
static bool substring_by_pattern(struct rewriter *r, const struct callee *f,
                                 const struct term *text) {
    size_t from = text->last + 1, close = r->at - 1;
    struct token pattern = rewrite_token(r, from + 1);
    /* A parameter that was declared a number has a cast by now. */
    if (from + 2 == close && pattern.kind == TOKEN_PARAMETER && f->postgres &&
        rewrite_is(r, from, "FROM") && !r->options.stored) {
        rewrite_replace(r, f->first, f->last, PG_CATALOG_SCHEMA ".textregexsubstr");
        rewrite_replace(r, from, from, ",");
        return true;
    }
    if (from + 2 != close || pattern.kind != TOKEN_STRING ||
        !(rewrite_is(r, from, "FROM") || (f->postgres && rewrite_is(r, from, ","))))
        return false;
    bool is_position = true, has_group = false;
    for (const uint8_t *at = pattern.text.data + 1, *end = at + pattern.text.size - 2; at < end;
         at += *at == '\\' ? 2 : 1) {
        is_position &= ascii_is_digit(*at);
        has_group |= at[0] == '(' && at[1] != '?';
    }
    if (is_position && !f->postgres)
        return false;
    rewrite_replace(r, f->first, f->last, "regexp_extract_all");
    rewrite_replace(r, from, from, ",");
    rewrite_wrap(r, from + 1, from + 1, NULL, has_group ? ", 1, 's'" : ", 0, 's'");
    rewrite_wrap(r, f->first, close, "(", "[1])");
    return true;
}

static bool remove_from_array(struct rewriter *r, const struct callee *f, const struct term *list) {
    size_t comma = list->last + 1;
    if (!rewrite_is(r, comma, ","))
        return false;
    rewrite_replace(r, f->first, f->last, "list_filter");
    /* The parameter must hide no column that the second argument names. */
    rewrite_replace(r, comma, comma, ", lambda _weir_element: _weir_element IS DISTINCT FROM (");
    rewrite_replace(r, r->at - 1, r->at - 1, "))");
    return true;
}

/* (regexp_matches(text, pattern))[n] is the n-th group, where DuckDB's function gives a boolean. */
static bool group_of_match(struct rewriter *r, const struct callee *f) {
    size_t close = r->at - 1, number = close + 3;
    if (!rewrite_is(r, close + 1, ")") || !rewrite_is(r, close + 2, "[") ||
        rewrite_token(r, number).kind != TOKEN_NUMBER || !rewrite_is(r, number + 1, "]") ||
        !rewrite_is(r, f->first - 1, "(") || (token_is_identifier(rewrite_token(r, f->first - 2))))
        return false;
    rewrite_replace(r, f->first, f->last, "regexp_extract_all");
    rewrite_replace(r, close, close,
                    rewrite_format(r, ", %.*s, 's')", BYTES_ARG(rewrite_token(r, number).text)));
    rewrite_replace(r, number, number, "1");
    return true;
}

/* Returns whether the arguments have a form that only PostgreSQL's function takes. */
static bool respell_by_arguments(struct rewriter *r, const struct callee *f,
                                 const struct term *first) {
    if (bytes_is_nocase(f->name, "substring"))
        return substring_by_pattern(r, f, first);
    if (name_is_among(f->name, " regexp_match regexp_matches "))
        return group_of_match(r, f);
    if (bytes_is_nocase(f->name, "array_remove"))
        return remove_from_array(r, f, first);
    return takes_template(f->name) && rewrite_template_call(r, f->first, f->last, first);
}

static void respell_value(struct rewriter *r, const struct callee *f, const struct term *argument) {
    if (f->respelling)
        respell(r, f, argument);
    else if (reads_variable(r, f, argument))
        rewrite_replace(r, f->first, f->last, ENGINE_HIDDEN_PREFIX "current_setting");
    else if (f->is_users || !respell_by_arguments(r, f, argument))
        direct(r, f);
}

struct term rewrite_call(struct rewriter *r, size_t last) {
    struct callee f = find_callee(r, last);
    size_t edits = r->edits;
    struct term argument = arguments(r, &f);
    respell_value(r, &f, &argument);
    if (bytes_is_nocase(f.name, "typeof") && (r->reads_catalog || r->edits > edits))
        rewrite_wrap(r, f.first, r->at - 1, "regexp_replace(", REWRITE_PUBLIC_TYPE ")");
    if (f.is_table && !f.is_scalar && !f.respelling) {
        r->reads_catalog = true;
        if (rewrite_is(r, r->at, ")") && rewrite_is(r, r->at + 1, ".")) /* (f(x)).column */
            rewrite_wrap(r, f.first, r->at - 1, "unnest(ARRAY(SELECT whole_row FROM ",
                         " whole_row))");
        else
            rewrite_wrap(r, f.first, r->at - 1, "unnest(ARRAY(FROM ", "))");
    }
    aggregate_clauses(r);
    return (struct term){.form = bytes_is_nocase(f.name, "columns") ? FORM_STAR : FORM_OTHER,
                         .flavour = flavour_of_result(f.name, argument.flavour),
                         .name = rewrite_token(r, last).text};
}

bool rewrite_table_call(struct rewriter *r, size_t last) {
    struct callee f = find_callee(r, last);
    struct term argument = arguments(r, &f);
    size_t close = r->at - 1;
    bool gives_rows = name_is_among(f.name, " unnest generate_series ");
    bool gives_value = f.is_scalar || f.respelling ||
                       (f.postgres && name_is_among(f.name, " string_to_array regexp_split_to_array"
                                                            " current_setting now "));
    if (f.is_table || gives_rows || !gives_value) {
        r->reads_catalog |= f.is_table;
        r->reads_tables |= !f.is_table && !gives_rows;
        direct(r, &f);
        return f.postgres && gives_rows;
    }
    /* PostgreSQL takes any function for a table. */
    respell_value(r, &f, &argument);
    if (bytes_is_nocase(f.name, "_pg_expandarray")) {
        rewrite_wrap(r, f.first, close, "(SELECT pair.x, pair.n FROM (SELECT ", " AS pair))");
        return false;
    }
    rewrite_wrap(r, f.first, close, "(SELECT ",
                 rewrite_format(r, " AS \"%.*s\")", BYTES_ARG(f.name)));
    return true;
}
