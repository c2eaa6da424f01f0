#include "protocols/flight/put_acks.h"

#include <inttypes.h>

/* Each has `stride` more rows than the one before and, if it has a sequence, the next one. */
struct run {
    struct ack last;
    uint64_t count, stride;
};

static size_t count_runs(const struct put_acks *acks) {
    return acks->runs.size / sizeof(struct run);
}

static struct run *run_at(const struct put_acks *acks, size_t index) {
    return (struct run *)acks->runs.data + index;
}

bool put_acks_are_empty(const struct put_acks *acks) {
    return acks->first == count_runs(acks);
}

static bool goes_on(const struct run *run, struct ack ack) {
    const struct ack *last = &run->last;
    return ack.kind == last->kind && ack.kind != ACK_ANSWER &&
           ack.dead_letters == last->dead_letters &&
           ack.has_dead_letters == last->has_dead_letters &&
           (ack.kind == ACK_PLAIN || ack.sequence - 1 == last->sequence) &&
           (run->count == 1 || ack.rows - last->rows == run->stride);
}

enum status put_acks_add(struct put_acks *acks, struct ack ack, struct error *err) {
    size_t waiting = count_runs(acks) - acks->first;
    struct run *last = waiting > 0 ? run_at(acks, count_runs(acks) - 1) : NULL;
    if (last && goes_on(last, ack)) {
        *last = (struct run){ack, last->count + 1, ack.rows - last->last.rows};
    } else if (last && waiting == PUT_MAX_ACK_RUNS) {
        *last = (struct run){ack, 1};
    } else {
        if (acks->first >= waiting) {
            buffer_consume(&acks->runs, acks->first * sizeof(struct run));
            acks->first = 0;
        }
        buffer_add(&acks->runs, &(struct run){ack, 1}, sizeof(struct run));
    }
    return buffer_check(&acks->runs, err);
}

struct ack put_acks_take(struct put_acks *acks) {
    struct run *run = run_at(acks, acks->first);
    struct ack ack = run->last;
    run->count--;
    ack.rows -= run->count * run->stride;
    if (ack.kind != ACK_PLAIN)
        ack.sequence -= (int64_t)run->count;
    acks->first += run->count == 0;
    return ack;
}

void put_acks_collapse(struct put_acks *acks) {
    if (put_acks_are_empty(acks))
        return;
    acks->first = count_runs(acks) - 1;
    run_at(acks, acks->first)->count = 1;
}

void put_acks_free(struct put_acks *acks) {
    buffer_free(&acks->runs);
    acks->first = 0;
}

void put_ack_write(struct buffer *out, struct ack ack) {
    buffer_printf(out, "{\"rows\": %" PRIu64, ack.rows);
    if (ack.has_dead_letters || ack.dead_letters > 0)
        buffer_printf(out, ", \"dead_letters\": %" PRIu64, ack.dead_letters);
    if (ack.kind != ACK_PLAIN && ack.sequence >= 0)
        buffer_printf(out, ", \"sequence\": %" PRId64, ack.sequence);
    else if (ack.kind != ACK_PLAIN)
        buffer_add_string(out, ", \"sequence\": null");
    buffer_add_string(out, ack.kind == ACK_DUPLICATE ? ", \"duplicate\": true}" : "}");
}
