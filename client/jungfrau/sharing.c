/* Constants as named buffers, so that the processors of a node hold one copy. The first of them to be freed
 * takes the names away, which does not disturb the others. */
#include "client/jungfrau/processor.h"

#include <inttypes.h>

static struct name {
	char text[64];
} name_of(const struct jungfrau_processor *processor, const struct part *part, const char *what)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%s/%" PRIu64 "/%d/%s", processor->plan.options.share,
		 part->first_tile, gpujob_queue_device(part->queue), what);
	return name;
}

bool sharing_open(const struct jungfrau_processor *processor, struct part *part)
{
	const struct jungfrau_options *options = &processor->plan.options;
	gpujob *client = processor->spread.client;
	if (!*options->share ||
	    gpujob_buffer_open(client, name_of(processor, part, "table").text, &part->table, NULL) < 0)
		return false;
	if (!options->track ||
	    gpujob_buffer_open(client, name_of(processor, part, "rms").text, &part->rms, NULL) == 0)
		return true;
	gpujob_memory_free(part->table);
	part->table = NULL;
	return false;
}

int sharing_offer(const struct jungfrau_processor *processor, const struct part *part, gpujob_error *err)
{
	if (!*processor->plan.options.share)
		return 0;
	int rc = part->rms ? gpujob_buffer_name(part->rms, name_of(processor, part, "rms").text,
						GPUJOB_REPLACE, err)
			   : 0;
	return rc < 0 ? rc
		      : gpujob_buffer_name(part->table, name_of(processor, part, "table").text,
					   GPUJOB_REPLACE, err);
}

void sharing_withdraw(const struct jungfrau_processor *processor)
{
	const struct spread *spread = &processor->spread;
	for (uint64_t i = 0; *processor->plan.options.share && spread->parts && i < spread->part_count; i++) {
		const struct part *part = &spread->parts[i];
		if (part->table)
			gpujob_buffer_remove(spread->client, name_of(processor, part, "table").text, NULL);
		if (part->rms)
			gpujob_buffer_remove(spread->client, name_of(processor, part, "rms").text, NULL);
	}
}
