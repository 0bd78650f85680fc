/* What `gpuctl status` and `gpuctl devices` show, read from the tables and the ledger. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

json_t *status_to_json(void);
json_t *devices_to_json(void);

/* The same in a line, for `systemctl status`. */
void status_line(char *line, size_t size, bool with_rate);
