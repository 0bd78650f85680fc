/* Events as the FEDs frame them (raw.bin), and the list of FEDs to unpack (fedIds.bin). */
#pragma once

#include "client/formats/cms_dump.h"

enum { CMS_FIRST_FED = 1200, CMS_FED_COUNT = 150 };

struct cms_fed_list {
	unsigned count;
	uint8_t feds[CMS_FED_COUNT]; /* ids less CMS_FIRST_FED */
};

struct cms_fed_list cms_all_feds(void); /* in rising order */
int cms_fed_list_parse(const char *name, const void *bytes, uint64_t size, struct cms_fed_list *out,
		       gpujob_error *err);

enum cms_framing_error {
	CMS_WRONG_SOURCE = 32,
	CMS_NO_TRAILER = 33,
	CMS_WRONG_LENGTH = 34,
	CMS_CRC_ERROR = 39
};

/* Fill in the first four, and leave the rest zero to start at the first event. */
struct cms_raw {
	const char *name;
	const void *bytes;
	uint64_t size;
	const struct cms_fed_list *list;
	uint64_t offset, events; /* read so far */
};

/* Where an event goes. With all zeros it is only checked and counted. */
struct cms_sink {
	uint32_t *words;
	uint8_t *feds;
	uint64_t room; /* in words */
	/* Optional: hears of each framing error, with the 64-bit unit at fault and the FED's full id. */
	void (*complain)(void *context, enum cms_framing_error type, uint64_t unit, uint32_t fed);
	void *context;
};

/* Unpacks the next event. Returns 1 with its number of words, or 0 at the end of the file. */
int cms_raw_next(struct cms_raw *raw, const struct cms_sink *sink, uint64_t *words, gpujob_error *err);
