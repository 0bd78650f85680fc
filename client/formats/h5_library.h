/* What the files that call HDF5 share. */
#pragma once

#include "client/formats/output.h"

#include <hdf5.h>

/* Every call of HDF5 lies between these: it may lack thread safety, and must not print. */
void h5_enter(void);
void h5_leave(void);

/* Why the last call failed, in the words of the innermost one. Any later call, even a close, forgets it. */
struct h5_cause {
	char text[120];
} h5_cause(void);

/* Sets *failure if the last call, which was for `output`, is the first to have failed. */
void h5_note(int64_t result, const struct output *output, gpujob_error *failure);

/* Closes any kind of identifier. A negative one is fine. */
static inline void h5_drop(const hid_t *id)
{
	if (*id > 0)
		H5Idec_ref(*id);
}
#define h5_scoped __attribute__((cleanup(h5_drop))) hid_t

/* Creates an HDF5 file within `output`. A write that fails sets *failure, and HDF5 is told that it succeeded,
 * because it cannot close a file that it cannot write. Both must outlive the file. */
hid_t h5_create_in(struct output *output, gpujob_error *failure);
