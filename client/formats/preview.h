/* Shows a few images a second to viewers of slsReceiver's stream. A slow viewer only misses images. */
#pragma once

#include "client/formats/frames.h"

struct preview;

/* `address` is one that ZeroMQ can bind, such as tcp://127.0.0.1:31001. */
int preview_open(const char *address, struct frame_shape shape, bool moench, struct preview **out,
		 gpujob_error *err);

bool preview_is_due(const struct preview *preview);

/* Raw words (u16) go as they are. Values of other types are rounded and kept within 0 to 16,383, since
 * viewers read the top two bits as the gain stage. */
void preview_send(struct preview *preview, const struct frame_tag *tag, enum element type, const void *image);

void preview_close(struct preview *preview); /* tells the viewers; NULL is fine */
