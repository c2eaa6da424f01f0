/* Process-wide metrics. Define each at file scope beside the code that feeds it:
 *
 *     METRIC(syncs, METRIC_COUNTER, "weir_log_syncs_total", "Groups synced to the log.");
 *
 * Metrics that share a name differ in their fixed labels: "weir_rows_total{protocol=\"http\"}". */
#pragma once

#include <stdatomic.h>

#include "base/buffer.h"

enum metric_kind {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_DURATION, /* a histogram, fed microseconds and shown in seconds */
};

enum {
    METRIC_BUCKETS = 16
};

struct metric {
    enum metric_kind kind;
    const char *name, *help;
    _Atomic int64_t value; /* for a duration, the sum */
    _Atomic int64_t buckets[METRIC_BUCKETS];
    struct metric *next;
};

#define METRIC(variable, metric_kind, metric_name, metric_help)          \
    static struct metric variable;                                       \
    __attribute__((constructor)) static void variable##_register(void) { \
        metrics_register(&(variable));                                   \
    }                                                                    \
    static struct metric variable = {                                    \
        .kind = (metric_kind), .name = (metric_name), .help = (metric_help)}

/* Before main only. */
void metrics_register(struct metric *metric);

static inline void metric_add(struct metric *metric, int64_t amount) {
    atomic_fetch_add_explicit(&metric->value, amount, memory_order_relaxed);
}
static inline void metric_set(struct metric *metric, int64_t value) {
    atomic_store_explicit(&metric->value, value, memory_order_relaxed);
}
void metric_observe(struct metric *metric, int64_t micros);

/* Prometheus's text format, with the usual process_* metrics. */
void metrics_render(struct buffer *out);
