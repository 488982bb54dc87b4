/* The waits in flight. A hung wait never ends, so these are looked at from outside. One thread. */
#pragma once

#include "exporter/sources/freezers.h"

/* Zero one to start. */
struct in_flight {
    slot_list slots; /* as of the last scan */
    uint64_t scanned_ns;
    struct map watched; /* the waits that have been looked at */
    struct freezers freezers;
};

/* Between harvests: has the owners of sleeping waits reported, while they still hold the lock. */
void in_flight_poll(struct in_flight *in_flight, struct source_context *context);
/* At a harvest, before the last records: scans and looks, and frees slots that were left over. */
void in_flight_look(struct in_flight *in_flight, struct source_context *context);
void in_flight_take(struct in_flight *in_flight, struct source_context *context,
                    const struct record *record);
/* After them: fills in the batch's queues and waits in flight, and `oldest`. */
void in_flight_report(struct in_flight *in_flight, struct source_context *context,
                      struct oldest_waits *oldest);
void in_flight_free(struct in_flight *in_flight);
