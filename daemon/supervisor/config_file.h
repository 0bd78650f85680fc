/* The JSON file of settings. A mistake is named with its line. */
#pragma once

#include "daemon/supervisor/settings.h"

/* Applies each setting in it to `config`, which then points into *texts. The caller frees those, whatever
 * the result. */
int config_file_read(const char *path, struct setting_texts *texts, struct error *err);
