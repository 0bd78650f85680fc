/* What `gpuctl status` and `gpuctl devices` show, read from the tables and the ledger. */
#pragma once

#include <jansson.h>

json_t *status_to_json(void);
json_t *devices_to_json(void);
