/* Words that the rewriter knows. */
#include <strings.h>

#include "sql/pg/rewrite_state.h"

enum {
    LONGEST_WORD = 32
};

bool name_is_among(struct bytes name, const char *words) {
    if (name.size == 0 || name.size > LONGEST_WORD)
        return false;
    char spaced[LONGEST_WORD + 3] = " ";
    for (size_t i = 0; i < name.size; i++) {
        uint8_t c = name.data[i];
        if (c == ' ' || c == 0)
            return false;
        spaced[i + 1] = (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
    }
    spaced[name.size + 1] = ' ';
    return strstr(words, spaced) != NULL;
}

bool name_starts_with(struct bytes text, const char *start) {
    size_t size = strlen(start);
    return text.size >= size && bytes_is_nocase(bytes_of(text.data, size), start);
}

bool names_match(struct bytes a, struct bytes b) {
    return a.size == b.size && strncasecmp((const char *)a.data, (const char *)b.data, a.size) == 0;
}

static bool word_is_among(struct token token, const char *words) {
    return token.kind == TOKEN_WORD && name_is_among(token.text, words);
}

bool token_is_identifier(struct token token) {
    return token.kind == TOKEN_QUOTED_NAME ||
           (token.kind == TOKEN_WORD &&
            !word_is_among(
                token, " all and any array as asc both by case cast check collate column constraint"
                       " create cross default desc distinct do else end except false fetch for"
                       " from full group having ilike in inner intersect into is isnull join"
                       " lateral leading left like limit natural not notnull null offset on only"
                       " or order outer placing qualify returning right select similar some table"
                       " tablesample then to trailing true union using variadic when where window"
                       " with "));
}

bool token_is_reserved_by_duckdb(struct token token) {
    return word_is_among(token, " anti asof at describe glob lambda pivot pivot_longer pivot_wider"
                                " positional semi show summarize unpack unpivot ");
}

bool token_ends_select_item(struct token token) {
    return token.kind == TOKEN_END || token_nesting(token) < 0 || TOKEN_IS_ANY(token, ",", ";") ||
           word_is_among(token, " except fetch for from group having intersect into limit offset on"
                                " order qualify returning union where window ");
}

struct flavour flavour_of_catalog_column(struct bytes name) {
    if (name_is_among(name, " typinput typoutput typreceive typsend typmodin typmodout typanalyze"
                            " typsubscript amhandler aggfnoid aggtransfn aggfinalfn oprcode oprrest"
                            " oprjoin prosupport rngcanonical rngsubdiff conproc "))
        return (struct flavour){.reg = "regproc"};
    if (name_is_among(name, " indkey indoption indclass indcollation proargtypes partattrs"
                            " partclass partcollation stxkeys tgattr prattrs "))
        return (struct flavour){.list = true, .from_zero = true, .spaced = true};
    bool list = name_is_among(
        name, " conkey confkey conpfeqop conppeqop conffeqop conexclop polroles proallargtypes"
              " proargmodes proargnames proconfig reloptions attoptions attfdwoptions stxkind"
              " relacl nspacl datacl attacl proacl typacl spcacl setconfig enumvals grolist ");
    return (struct flavour){.list = list};
}

bool name_is_catalog_schema(struct bytes name, enum pg_schema *out) {
    *out = bytes_is_nocase(name, "information_schema") ? PG_INFORMATION : PG_CATALOG;
    return *out == PG_INFORMATION || bytes_is_nocase(name, "pg_catalog");
}
