/* Critical sections in the API, in `report --json` and on the page. Any thread. */
#pragma once

#include "exporter/inspect/json.h"
#include "exporter/inspect/page.h"

/* Both return a new reference. */
json_t *json_of_section(const struct critical_section *section);
/* Those on record that the parameters ask for, longest first. */
json_t *json_of_sections(const struct history_view *view, const struct parameters *parameters);

/* Writes nothing unless the collector is on. */
void page_sections(struct page *page);
