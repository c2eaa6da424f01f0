/* Finding places in SQL without parsing it: operands, faults and the aliases of databases. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sql/session/aliases.h"
#include "sql/syntax/operand.h"
#include "sql/syntax/position.h"

static void a_parameter_faces_the_operand_that_binds_it(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"SELECT a + $1 FROM t", "a"},
        {"SELECT $1 - t.a FROM t", "t.a"},
        {"SELECT a * b + $1", "a * b"},
        {"SELECT a - b + $1", "a - b"},
        {"SELECT a + b * $1", "b"},
        {"SELECT a + $1 * b", "b"},
        {"SELECT a * $1 + b", "a"},
        {"SELECT $1 + a * b - c", "a * b"},
        {"SELECT $1 * a / b", "a"},
        {"SELECT x, f(a, (b))[1]::int % $1", "f(a, (b))[1]::int"},
        {"WHERE x > now() - $1 AND y", "now()"},
        {"WHERE x AND $1 * INTERVAL '1 day' < y", "INTERVAL '1 day'"},
        {"SELECT CASE WHEN x THEN $1 + a ELSE b END", "a"},
        {"SELECT -$1", ""},
        {"SELECT f(a, $1), b + c", ""},
        {"SELECT $1 + (a", ""},
        {"$1", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct token_list tokens;
        assert_true(token_list_read(bytes_of_string(cases[i][0]), &arena, &tokens));
        size_t at = 0;
        while (tokens.items[at].kind != TOKEN_PARAMETER)
            at++;
        struct token_range range = operand_opposite(&tokens, at);
        struct bytes found = bytes_of("", 0);
        if (range.start < range.end) {
            struct bytes last = tokens.items[range.end - 1].text;
            found.data = tokens.items[range.start].text.data;
            found.size = (size_t)(last.data - found.data) + last.size;
        }
        assert_string_equal(arena_string(&arena, found), cases[i][1]);
        arena_free(&arena);
    }
}

/* `rest` is the end of `text`, from the place on; NULL for no place. */
static unsigned position_of(const char *text, const char *rest) {
    return rest ? (unsigned)(strlen(text) - strlen(rest) + 1) : 0;
}

static void a_fault_is_traced_back_through_a_respelling(void **state) {
    (void)state;
    static const struct {
        const char *original, *respelled, *fault, *expected;
    } cases[] = {
        {"SELECT s ~ 'a', x, x", "SELECT matches(s, 'a'), x, x", "x", "x"},
        {"SELECT s ~ 'a', x, x", "SELECT matches(s, 'a'), x, x", "x, x", "x, x"},
        {"SELECT s ~ 'a'", "SELECT matches(s, 'a')", "matches(s, 'a')", NULL},
        {"SELECT x <> 1", "SELECT x < 1 OR x > 1", "x > 1", NULL},
        {"SELECT x", "SELECT  x", NULL, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err = {.position = position_of(cases[i].respelled, cases[i].fault)};
        position_restore(&err, bytes_of_string(cases[i].respelled),
                         bytes_of_string(cases[i].original));
        assert_int_equal(err.position, position_of(cases[i].original, cases[i].expected));
    }
}

static void a_syntax_error_is_placed_only_beyond_doubt(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"DROP THE t", "syntax error at or near \"THE\"", "THE t"},
        {"COPY t \"x\" y", "syntax error at or near \"\"x\"\": expected TO", "\"x\" y"},
        {"DROP", "syntax error at end of input", ""},
        {"DROP DROP", "syntax error at or near \"DROP\"", NULL},
        {"DROP t", "syntax error at or near \"", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        error_format(&err, STATUS_SYNTAX, "%s", cases[i][1]);
        position_guess(&err, bytes_of_string(cases[i][0]));
        assert_int_equal(err.position, position_of(cases[i][0], cases[i][2]));
    }
}

static void an_alias_is_expanded_only_where_it_names_a_database(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"SELECT * FROM a.t", "SELECT * FROM \"real\".t"},
        {"FROM A.main.t, \"b c\".u", "FROM \"real\".main.t, \"x\"\"y\".u"},
        {"FROM t JOIN a.u ON true, (a.v)", "FROM t JOIN \"real\".u ON true, (\"real\".v)"},
        {"SELECT a.t.x FROM a.t", "SELECT \"real\".t.x FROM \"real\".t"},
        {"INSERT INTO a.t VALUES (1)", "INSERT INTO \"real\".t VALUES (1)"},
        {"DELETE FROM t USING a.u", "DELETE FROM t USING \"real\".u"},
        {"DROP TABLE IF EXISTS a.t", "DROP TABLE IF EXISTS \"real\".t"},
        {"USE a", "USE \"real\" "},
        {"SELECT a, a.x, a.s.member FROM t AS a"},
        {"SELECT * FROM a, other.a.t ORDER BY x, a.y"},
        {"SELECT extract(year FROM a.ts), x IS DISTINCT FROM a.y FROM t a"},
        {"SELECT 'FROM a.t' -- FROM a.t"},
    };
    struct alias items[] = {{"a", "real"}, {"b c", "x\"y"}};
    struct aliases aliases = {items, COUNT_OF(items)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        assert_string_equal(aliases_expand(&aliases, bytes_of_string(cases[i][0]), &arena).data,
                            cases[i][cases[i][1] != NULL]);
        arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_parameter_faces_the_operand_that_binds_it),
        cmocka_unit_test(a_fault_is_traced_back_through_a_respelling),
        cmocka_unit_test(a_syntax_error_is_placed_only_beyond_doubt),
        cmocka_unit_test(an_alias_is_expanded_only_where_it_names_a_database),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
