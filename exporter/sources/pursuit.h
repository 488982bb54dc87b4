/* Puts the waits in flight into the batch, each followed to its cause. One thread. */
#pragma once

#include "exporter/sources/in_flight.h"

/* At a harvest, after the last records. Fills in the batch's queues and its lists of waits in
 * flight, and `oldest`. */
void pursuit_report(const struct in_flight *in_flight, struct source_context *context,
                    struct oldest_waits *oldest);
