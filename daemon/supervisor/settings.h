/* The table of settings, from which the flags, the keys of the file and the help all come. */
#pragma once

#include "daemon/supervisor/config.h"

enum { MAX_SETTINGS = 32 };

struct setting {
	const char *name, *value, *help;
	bool live;                             /* a reload changes it */
	const char *(*set)(const char *value); /* or else: */
	uint64_t *limit;
};

extern const struct setting settings[];
extern const size_t setting_count;

void settings_default(void);

/* Fills in the defaults that depend on other settings. */
void settings_complete(void);

/* Stores it in `config`, and returns NULL or what the value should have been. `value` must last. */
const char *setting_apply(const struct setting *setting, const char *value);

/* Copies the live settings. */
void settings_copy_live(struct config *to, const struct config *from);
