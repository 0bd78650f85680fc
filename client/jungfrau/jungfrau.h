/* JUNGFRAU runs through the daemon: from darks to a calibration, and from raw frames to images, sparse lists
 * or clusters.
 *
 *   frames_open() or frames_from_memory()        the frames; frames_select() and frames_crop() narrow them
 *   jungfrau_load() and jungfrau_calibrate()     the constants
 *   jungfrau_processor_new()                     puts them on the devices, once
 *   jungfrau_process()                           for each source of frames
 *
 * Calls fail as libgpujob's do, and print nothing. In every struct, zeros are the defaults. One thread at a
 * time may use a processor. */
#pragma once

#include "client/formats/frames.h"
#include "client/formats/origins.h"
#include "client/formats/output.h"

enum { JUNGFRAU_STAGES = 3, JUNGFRAU_MAX_DARKS = 262144, JUNGFRAU_MAX_THREADS = 16 };

/* ---- runs ---- */

struct jungfrau_control {
	/* Called on the caller's thread, ten times a second. `total` may be FRAMES_ENDLESS. Returning false
	 * stops the run: the frames that have been read are finished, and the call gives -EINTR. */
	bool (*progress)(void *context, uint64_t done, uint64_t total);
	void *context;
	unsigned threads; /* that read, compress and write; by default as many as help */
	/* For jungfrau_process(): the slices of regions that hold the source's frames and the sink's images,
	 * if any do. Kernels then use them in place where the work allows. */
	gpujob_arg frames_at, images_at;
};

struct jungfrau_report {
	uint64_t frames;
	uint64_t results;           /* images, or the frames whose lists were kept */
	uint64_t entries;           /* clusters or lit pixels */
	uint64_t incomplete_frames; /* those that lack packets */
	uint64_t missing_packets;
	uint64_t skipped_frames; /* numbers that the source leaves out */
	double seconds;
	struct notes notes; /* for the user, the source's included */
};

/* By default modules are spread over all devices. */
struct jungfrau_device {
	bool chosen;
	int index;
};

/* ---- constants ---- */

/* Each map has the shape of the frames. A caller may point these at arrays of its own, and then neither loads
 * into the struct nor frees it. */
struct jungfrau_calibration {
	struct frame_shape shape;
	double *mean;   /* [JUNGFRAU_STAGES][pixels], ADU */
	double *rms;    /* the same, of which processing reads only G0's; needed for tracking and clusters */
	double *gain;   /* the same, ADU/keV; without it results are in ADU */
	uint32_t *mask; /* [pixels], 0 for a good pixel; may be NULL */
	uint64_t darks[JUNGFRAU_STAGES]; /* the frames that jungfrau_calibrate() found in each stage */
};

/* Any may be left out. */
struct jungfrau_files {
	/* One file for all stages, or one for each. An HDF5 file brings its rms and mask. */
	const char *pedestal[JUNGFRAU_STAGES];
	const char *rms;         /* of G0 */
	const char *const *gain; /* one file, or one for each module of the detector */
	size_t gain_count;
	const char *mask;
	bool hg0; /* take the HG0 maps, even if the frames do not say so */
};

/* Adds what the files have, cut to the pixels that the frames show, to a calibration that starts as zeros. */
int jungfrau_load(const struct jungfrau_files *files, const struct frames_info *frames,
		  struct jungfrau_calibration *calibration, gpujob_error *err);

struct jungfrau_dark_options {
	double max_rms; /* ADU; a noisier pixel is masked. Default 100. */
	bool hg0;
	const uint8_t *stages; /* each frame's: 0, 1, 2, or else it is skipped. By default its words tell. */
	uint64_t stage_count;
	struct jungfrau_device device;
};

/* Sets the means and rms, and adds to the mask. */
int jungfrau_calibrate(gpujob *client, struct frames *source, const struct jungfrau_dark_options *options,
		       const struct jungfrau_control *control, struct jungfrau_calibration *calibration,
		       struct jungfrau_report *report, gpujob_error *err);

/* Crops darks to the pixels that `frames` show, or says why they do not fit. Notes settings that differ. */
int jungfrau_match_darks(struct frames *darks, const struct frames_info *frames, struct notes *notes,
			 gpujob_error *err);

/* Writes and commits a pedestal file in jungfrau_utils' layout. Pixels outside the darks are masked. */
int jungfrau_save(const struct jungfrau_calibration *calibration, const struct frames_info *darks,
		  struct output *output, gpujob_error *err);

void jungfrau_calibration_free(struct jungfrau_calibration *calibration); /* all zeros is fine */

/* ---- processing ---- */

/* docs/jungfrau.md has the arithmetic and the defaults. */
struct jungfrau_options {
	enum jungfrau_product {
		JUNGFRAU_IMAGES,
		JUNGFRAU_RAW,      /* images of the words as they are; without geometry it needs no daemon */
		JUNGFRAU_SPARSE,   /* rows of i32: a pixel's index and its photons */
		JUNGFRAU_CLUSTERS, /* rows of i16 x, i16 y and i32[size * size], in eV if there are gains, or
				      else ADU */
	} product;
	double photon_energy; /* keV; gives photons */
	/* By default f32, but for photons i16, or i32 if they are summed. */
	enum jungfrau_type { JUNGFRAU_DEFAULT_TYPE, JUNGFRAU_F32, JUNGFRAU_I16, JUNGFRAU_I32 } type;
	bool plain; /* convert special words instead of marking them */
	enum jungfrau_fixed { JUNGFRAU_SWITCHING, JUNGFRAU_FIXED_G0, JUNGFRAU_FIXED_G1 } fixed;
	uint32_t sum; /* frames in an image */
	bool statistics;
	bool stage_map; /* images of u8: each word's gain stage, or 3 if invalid and 4 if masked */

	bool track; /* clusters always do */
	double sigmas;
	uint32_t window;

	bool geometry;
	enum jungfrau_gaps { JUNGFRAU_SPLIT, JUNGFRAU_KEEP, JUNGFRAU_MASK, JUNGFRAU_INTERP } gaps;
	uint32_t turns;
	struct origins origins; /* of the modules shown; by default the receiver's grid, 550 by 1038 apart */

	uint32_t threshold, veto; /* of sparse output */
	bool veto_switched;
	uint32_t cluster_size;

	struct jungfrau_device device;
	/* A user's processors that have the same name here use one copy of the constants on each device. The
	 * name must therefore stand for the calibration, the pixels and the options. */
	char share[40];
};

/* Checks what can be checked without frames. `path` is that of the output file, or NULL. */
int jungfrau_check(const struct jungfrau_options *options, const char *path, gpujob_error *err);

/* What these frames give: [images, rows, columns], or of lists i32[0, the width of a row]. */
int jungfrau_layout(const struct jungfrau_options *options, const struct frames_info *frames,
		    struct layout *out, gpujob_error *err);

bool jungfrau_needs_daemon(const struct jungfrau_options *options);

/* Holds the constants and the tracked pedestals in buffers that survive a worker's restart. It serves any
 * source that shows the same pixels as `frames`. It needs only `client` afterwards, which must outlive it. */
struct jungfrau_processor;
int jungfrau_processor_new(gpujob *client, const struct frames_info *frames,
			   const struct jungfrau_calibration *calibration,
			   const struct jungfrau_options *options, struct jungfrau_processor **out,
			   gpujob_error *err);
void jungfrau_processor_free(struct jungfrau_processor *processor); /* NULL is fine */

/* "ADU", "keV", "eV", "photons" or "gain stages" */
const char *jungfrau_units(const struct jungfrau_processor *processor);

/* Tracking goes on from one jungfrau_process() to the next. These read it, as f32[rows, columns] in ADU, and
 * start it afresh. */
int jungfrau_drift(struct jungfrau_processor *processor, float *drift, gpujob_error *err);
int jungfrau_reset(struct jungfrau_processor *processor, gpujob_error *err);

/* Of unmasked pixels, over all the frames of a result. */
struct jungfrau_statistics {
	int64_t g1, g2, saturated, invalid; /* words */
	int64_t total;
	float maximum;
};

/* An image, or a frame's list. */
struct jungfrau_result {
	struct frame_tag tag; /* of its first frame, with the missing packets of all */
	uint32_t frames;
	const void *data;
	uint64_t rows; /* of a list */
	uint64_t lit;  /* sparse output: the pixels that reach the threshold, even if the frame is vetoed */
	bool vetoed;
	struct jungfrau_statistics statistics; /* if they were asked for, and always with sparse output */
};

/* Where the results go: to any of these at once. */
struct jungfrau_sink {
	/* Named .h5, .nxs, .npy, .png or .clust. Committed if the run ends, or stops after a frame. */
	struct output *file;
	const struct jungfrau_label {
		const char *name, *text;
	} * labels; /* for an HDF5 file to record, up to a row of zeros */

	void *images; /* an array with room for `image_count` */
	uint64_t image_count;

	/* Gets each result in order, on a thread of the library. The data last until it returns. A negative
	 * errno, with *err filled in, fails the run. */
	int (*take)(void *context, const struct jungfrau_result *result, gpujob_error *err);
	void *context;

	const char *preview; /* a ZeroMQ address at which to show images, or for lists raw frames */
};

/* `control` may be NULL. `report` is filled in whatever the result. */
int jungfrau_process(struct jungfrau_processor *processor, struct frames *frames,
		     const struct jungfrau_sink *sink, const struct jungfrau_control *control,
		     struct jungfrau_report *report, gpujob_error *err);
