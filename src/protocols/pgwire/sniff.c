#include "protocols/pgwire/sniff.h"

enum {
    MAX_SNIFFED_SIZE = 16384, /* an event loop does the sniffing */
    MAX_CREATE_WORDS = 4,     /* OR REPLACE TEMPORARY TABLE */
};

static struct bytes next_word(struct bytes *text) {
    size_t start = 0;
    while (start < text->size && (text->data[start] <= ' ' || text->data[start] == ')'))
        start++;
    size_t end = MIN(start + 1, text->size);
    while (end < text->size && text->data[end] > ' ' && text->data[end] != '(' &&
           text->data[end] != ')' && text->data[end] != ';')
        end++;
    struct reader r = reader_of(*text);
    read_bytes(&r, start);
    struct bytes word = read_bytes(&r, end - start);
    *text = read_bytes(&r, r.left);
    return word;
}

bool sniff_copy_in(struct bytes statement) {
    statement.size = MIN(statement.size, MAX_SNIFFED_SIZE);
    if (!bytes_is_nocase(next_word(&statement), "COPY"))
        return false;
    struct bytes word = next_word(&statement);
    if (word.size > 0 && word.data[0] == '(') /* a query */
        return false;
    while (statement.size > 0)
        if (bytes_is_nocase(next_word(&statement), "FROM"))
            return bytes_is_nocase(next_word(&statement), "STDIN");
    return false;
}

const char *sniff_duplicate_sqlstate(struct bytes statement) {
    static const struct {
        const char *noun, *sqlstate;
    } KINDS[] = {{"TABLE", "42P07"}, {"VIEW", "42P07"}, {"DATABASE", "42P04"}, {"SCHEMA", "42P06"}};
    statement.size = MIN(statement.size, MAX_SNIFFED_SIZE);
    if (!bytes_is_nocase(next_word(&statement), "CREATE"))
        return NULL;
    for (size_t words = 0; words < MAX_CREATE_WORDS; words++) {
        struct bytes word = next_word(&statement);
        for (size_t i = 0; i < COUNT_OF(KINDS); i++)
            if (bytes_is_nocase(word, KINDS[i].noun))
                return KINDS[i].sqlstate;
    }
    return NULL;
}
