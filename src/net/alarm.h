/* A timer on one of the loops, for deadlines that belong to no one connection. */
#pragma once

#include "net/net.h"

struct net_alarm;

/* `ring` runs on the loop, and returns the clock_steady time at which to ring again, or INT64_MAX.
 * It may be rung earlier. */
MUST_CHECK enum status net_alarm_create(struct net *net, int64_t (*ring)(void *context),
                                        void *context, struct net_alarm **out, struct error *err);
/* Has it rung soon. Any thread; does not block. */
void net_alarm_wake(struct net_alarm *alarm);
/* From outside the loops, once nothing wakes it any more. Accepts NULL. */
void net_alarm_destroy(struct net_alarm *alarm);
