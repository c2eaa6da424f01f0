#include "protocols/pgwire/sniff.h"

#include "sql/syntax/token.h"

enum {
    MAX_SNIFFED_SIZE = 16384, /* an event loop does the sniffing */
    MAX_CREATE_WORDS = 4,     /* OR REPLACE TEMPORARY TABLE */
};

bool sniff_copy_in(struct bytes statement) {
    statement.size = MIN(statement.size, MAX_SNIFFED_SIZE);
    if (!token_is(token_next(&statement), "COPY"))
        return false;
    if (token_is(token_next(&statement), "(")) /* a query */
        return false;
    for (struct token token; (token = token_next(&statement)).kind != TOKEN_END;)
        if (token_is(token, "FROM"))
            return token_is(token_next(&statement), "STDIN");
    return false;
}

const char *sniff_duplicate_sqlstate(struct bytes statement) {
    static const struct {
        const char *noun, *sqlstate;
    } KINDS[] = {{"TABLE", "42P07"}, {"VIEW", "42P07"}, {"DATABASE", "42P04"}, {"SCHEMA", "42P06"}};
    statement.size = MIN(statement.size, MAX_SNIFFED_SIZE);
    if (!token_is(token_next(&statement), "CREATE"))
        return NULL;
    for (size_t words = 0; words < MAX_CREATE_WORDS; words++) {
        struct token word = token_next(&statement);
        for (size_t i = 0; i < COUNT_OF(KINDS); i++)
            if (token_is(word, KINDS[i].noun))
                return KINDS[i].sqlstate;
    }
    return NULL;
}
