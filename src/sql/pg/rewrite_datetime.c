/* to_char, to_date and to_timestamp, with a literal template of PostgreSQL's. */
#include "sql/pg/rewrite_state.h"

/* A pattern comes before those that are its start. */
static const struct pattern {
    const char *name;
    const char *code, *trimmed_code; /* strftime's; the second is for after FM, if it differs */
    bool is_word;                    /* it takes the pattern's case */
    bool is_padded;
} patterns[] = {
    {"YYYY", "%Y"},
    {"YY", "%y", "%-y"},
    {"IYYY", "%G"},
    {"IW", "%V"},
    {"ID", "%u"},
    {"Q"},
    {"MONTH", "%B", .is_word = true, .is_padded = true},
    {"MON", "%b", .is_word = true},
    {"DAY", "%A", .is_word = true, .is_padded = true},
    {"DY", "%a", .is_word = true},
    {"AM", "%p", .is_word = true},
    {"PM", "%p", .is_word = true},
    {"MM", "%m", "%-m"},
    {"DDD", "%j", "%-j"},
    {"DD", "%d", "%-d"},
    {"HH24", "%H", "%-H"},
    {"HH12", "%I", "%-I"},
    {"HH", "%I", "%-I"},
    {"MI", "%M", "%-M"},
    {"SS", "%S", "%-S"},
    {"MS", "%g"},
    {"US", "%f"},
};

struct part {
    struct bytes text;
    const struct pattern *pattern; /* NULL for text that stands for itself */
    bool trimmed;
};

static bool starts_with(const struct reader *in, const char *name) {
    return name_starts_with(bytes_of(in->at, in->left), name);
}

/* Fails at a letter that it does not know, rather than print it for a pattern. */
static struct part read_part(struct reader *in) {
    struct part part = {.trimmed = starts_with(in, "FM")};
    (void)read_bytes(in, part.trimmed ? 2 : 0);
    in->failed |= starts_with(in, "SSSS");
    for (size_t i = 0; i < COUNT_OF(patterns) && !part.pattern; i++)
        if (starts_with(in, patterns[i].name))
            part.pattern = &patterns[i];
    const uint8_t *closing = starts_with(in, "\"") ? memchr(in->at + 1, '"', in->left - 1) : NULL;
    if (part.pattern) {
        part.text = read_bytes(in, strlen(part.pattern->name));
    } else if (closing) {
        part.text = bytes_of(in->at + 1, (size_t)(closing - in->at) - 1);
        (void)read_bytes(in, part.text.size + 2);
    } else {
        part.text = read_bytes(in, 1);
        uint8_t c = in->failed ? 0 : part.text.data[0];
        in->failed |= c == '\\' || c == '"' || (c != 'T' && (c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    }
    return part;
}

static void write_plain(struct buffer *out, struct bytes text, bool for_strptime) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\'' || (for_strptime && text.data[i] == '%'))
            buffer_add_byte(out, text.data[i]);
        buffer_add_byte(out, text.data[i]);
    }
}

static void write_printer(struct buffer *out, struct part part) {
    const struct pattern *pattern = part.pattern;
    if (!pattern) {
        buffer_add_byte(out, '\'');
        write_plain(out, part.text, false);
        buffer_add_byte(out, '\'');
    } else if (!pattern->code) {
        buffer_add_string(out, "quarter(moment)");
    } else {
        bool padded = pattern->is_padded && !part.trimmed;
        const char *fold = !pattern->is_word          ? ""
                           : part.text.data[0] >= 'a' ? "lower"
                           : part.text.data[1] < 'a'  ? "upper"
                                                      : "";
        buffer_printf(out, "%s%s(strftime(moment, '%s'))%s", padded ? "rpad(" : "", fold,
                      part.trimmed && pattern->trimmed_code ? pattern->trimmed_code : pattern->code,
                      padded ? ", 9, ' ')" : "");
    }
}

/* The text that takes the template's place. False if the template is beyond us. */
static bool translate(struct bytes template, bool prints, struct buffer *out) {
    struct reader in = reader_of(template);
    buffer_add_string(out, prints ? "lambda moment: ''" : "'");
    bool has_pattern = false; /* or else it is a template for a number */
    while (in.left > 0 && !in.failed) {
        struct part part = read_part(&in);
        if (in.failed || (!prints && part.pattern && !part.pattern->code))
            return false;
        has_pattern |= part.pattern != NULL;
        if (prints) {
            buffer_add_string(out, " || ");
            write_printer(out, part);
        } else if (part.pattern) {
            buffer_add_string(out, part.pattern->code);
        } else {
            write_plain(out, part.text, true);
        }
    }
    buffer_add_string(out, prints ? "" : "'");
    return has_pattern;
}

bool rewrite_template_call(struct rewriter *r, size_t first, size_t name,
                           const struct term *value) {
    size_t template = value->last + 2, close = r->at - 1;
    if (!r->editing || !rewrite_is(r, template - 1, ","))
        return false;
    bool prints = bytes_is_nocase(rewrite_name(r, name), "to_char");
    struct buffer text = {0}, translated = {0};
    token_decode(rewrite_token(r, template), &text);
    bool known = template + 1 == close && rewrite_token(r, template).kind == TOKEN_STRING &&
                 translate(buffer_bytes(&text), prints, &translated);
    translated.failed |= text.failed;
    buffer_free(&text);
    const char *kept = rewrite_keep(r, &translated);
    if (!known) {
        rewrite_fail(r, STATUS_UNSUPPORTED,
                     "%.*s takes only a literal template of the common patterns for dates and "
                     "times; strftime, strptime and format do more",
                     BYTES_ARG(rewrite_name(r, name)));
        return false;
    }
    rewrite_replace(r, template, template, kept);
    if (prints) {
        /* The lambda gives the value a name, so that it is written only once. */
        rewrite_replace(r, first, name, "list_transform");
        rewrite_wrap(r, value->first, value->last, "[", "]");
        rewrite_wrap(r, first, close, "(", "[1])");
    } else {
        rewrite_replace(r, first, name, "strptime");
        rewrite_wrap(r, first, close, "CAST(",
                     bytes_is_nocase(rewrite_name(r, name), "to_date") ? " AS DATE)"
                                                                       : " AS TIMESTAMPTZ)");
    }
    return true;
}
