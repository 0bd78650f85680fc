/* The table of settings, from which the flags, the keys of the file, the defaults and the help all come. */
#pragma once

#include "daemon/supervisor/config.h"

enum { MAX_SETTINGS = 32 };

/* `parse` and `set` return NULL, or what the value should have been. */
struct setting {
	const char *name, *value, *help;
	const char *initial; /* the default as a user would write it, or NULL if `help` describes it */
	const char *(*parse)(const char *value, uint64_t *number);
	uint64_t *number;                      /* in `config` */
	bool live;                             /* a reload changes the number */
	const char *(*set)(const char *value); /* for what is not one number */
};

extern const struct setting settings[];
extern const size_t setting_count;

/* The text of each setting that was given, in the table's order. */
struct setting_texts {
	char *of[MAX_SETTINGS];
};

void settings_default(void);

/* Fills in the defaults that depend on other settings. */
void settings_complete(void);

/* Stores it in `config`, and returns NULL or what the value should have been. `value` must last. */
const char *setting_apply(const struct setting *setting, const char *value);

/* Puts `config` back to `running`, except for the live settings. */
void settings_keep_live(const struct config *running);
