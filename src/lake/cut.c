#include "lake/cut.h"

#include <math.h>

/* Sharing less than this part of a row group between threads gains less than it costs in size. */
#define LEAST_SHARE 0.25

/* In row groups. */
static double weigh(const struct cut_rules *rules, uint64_t rows, uint64_t size) {
    return fmax((double)rows / (double)rules->rows, (double)size / (double)rules->size);
}

/* Cuts the last stretch before the target into even shares, so that the threads finish together. */
static double share_until_target(const struct cut_rules *rules, struct cut_pieces pieces,
                                 size_t first) {
    uint64_t rows = 0, size = 0;
    double threads = (double)rules->threads, weight = 0;
    for (size_t i = first; i < pieces.count && weight < threads; i++) {
        struct log_piece piece = pieces.get(pieces.context, i);
        weight = weigh(rules, rows += piece.rows, size += piece.size);
        if (piece.next_offset >= rules->target)
            break;
    }
    return fmin(1, fmax(LEAST_SHARE, weight / threads));
}

size_t cut_row_group(const struct cut_rules *rules, struct cut_pieces pieces, size_t first,
                     uint64_t from_offset) {
    bool urgent = from_offset < rules->target;
    double limit = urgent ? share_until_target(rules, pieces, first) : 1;
    uint64_t rows = 0, size = 0;
    size_t at_commit = 0;
    for (size_t i = first; i < pieces.count; i++) {
        struct log_piece piece = pieces.get(pieces.context, i);
        size_t count = i - first + 1;
        double weight = weigh(rules, rows += piece.rows, size += piece.size);
        if (weight > 1 && count > 1)
            return at_commit ? at_commit : count - 1;
        if (piece.ends_commit &&
            (rules->stop_at_commit || (urgent && piece.next_offset >= rules->target)))
            return count;
        /* Only at the end of a commit can a file be published, which is worth a smaller group. */
        if (piece.ends_commit && weight >= 0.75)
            at_commit = count;
        if (weight >= limit)
            return at_commit ? at_commit : count;
    }
    return 0;
}
