/* The parameters and entries of the JUNGFRAU kernels. */
#pragma once

#include "kernels/kernel.h"

/* Dims. Where frames are summed, FRAMES counts the groups. Geometry has modules in place of pixels, and
 * clusters have rows. */
enum { JUNGFRAU_PIXELS, JUNGFRAU_FRAMES };
enum { JUNGFRAU_MODULES = JUNGFRAU_PIXELS, JUNGFRAU_ROWS = JUNGFRAU_PIXELS };
enum { SUM_DIM_COUNT = JUNGFRAU_FRAMES + 1 };
enum { ASSEMBLE_DIM_HEIGHT = JUNGFRAU_FRAMES + 1, ASSEMBLE_DIM_WIDTH };
enum { LIST_DIM_CAPACITY = JUNGFRAU_FRAMES + 1, CLUSTERS_DIM_COLUMNS, CLUSTERS_DIM_RECORD };

enum { DARKS_RAW, DARKS_SUMS, DARKS_STAGES };
enum { DARKS_CLEAR_STEP, DARKS_VOTE_STEP, DARKS_ADD_STEP, DARKS_STEPS };
enum {
	CALIBRATE_SUMS,
	CALIBRATE_MEAN,
	CALIBRATE_RMS,
	CALIBRATE_MASK,
	CALIBRATE_USER_MASK,
	CALIBRATE_MAX_RMS,
	CALIBRATE_HG0,
};
enum { PREPARE_PEDESTAL, PREPARE_GAIN, PREPARE_TABLE, PREPARE_PHOTON_ENERGY, PREPARE_MASK, PREPARE_LACKING };
enum { DRIFT_TABLE, DRIFT_TRACK, DRIFT_OUT };

/* Sums, images and sparse output begin with the parameters of conversion, and clusters with most of them. */
enum {
	CONVERT_TABLE,
	CONVERT_RAW,
	CONVERT_OUT,
	CONVERT_PLAIN,
	CONVERT_SATURATED,
	CONVERT_TRACK,
	CONVERT_RMS,
	CONVERT_SIGMAS,
	CONVERT_WINDOW,
	CONVERT_STATISTICS,
	CONVERT_STAGES,
};
enum { SUM_COUNT = CONVERT_STAGES + 1, SUM_START, IMAGE_GAPS };
enum { SPARSE_COUNTS = CONVERT_STAGES + 1, SPARSE_THRESHOLD, SPARSE_VETO, SPARSE_VETO_SWITCHED };
enum {
	CLUSTERS_GAINS = CONVERT_PLAIN,
	CLUSTERS_COUNTS = CONVERT_WINDOW + 1,
	CLUSTERS_COLUMNS,
	CLUSTERS_RECORD
};
enum { CLEAR_STEP, WORK_STEP, CONVERT_STEPS }; /* of all those kernels */

enum {
	ASSEMBLE_IN,
	ASSEMBLE_VALUES,
	ASSEMBLE_ORIGINS,
	ASSEMBLE_OUT,
	ASSEMBLE_HEIGHT,
	ASSEMBLE_WIDTH,
	ASSEMBLE_GAPS,
	ASSEMBLE_TURNS,
	ASSEMBLE_PLAIN,
};

enum gaps { GAPS_SPLIT, GAPS_KEEP, GAPS_MASK, GAPS_INTERP };
enum { MODULE_ROWS = 512, MODULE_COLUMNS = 1024, MODULE_PIXELS = MODULE_ROWS * MODULE_COLUMNS };

/* A raw word is a two-bit code (0 for stage G0, 1 for G1, 3 for G2) above a 14-bit reading. */
enum {
	WORD_CODE_SHIFT = 14,
	WORD_ADC = 0x3fff,
	WORD_CODE = 0xc000,
	WORD_CODE_1 = 0x4000,
	WORD_CODE_2 = 0x8000,
	WORD_SATURATED = 0xc000,
	WORD_LOST = 0xffff, /* the receiver's filler for a lost packet */
};

enum { STAGES = 3, CODES = 4 };

/* What a CUDA thread owns in conversion, and the words that it counts to find a dark frame's stage. */
enum { JUNGFRAU_THREAD_PIXELS = 4, JUNGFRAU_THREAD_VOTES = 64 };

KERNEL_CPU_DECLARE(jungfrau_darks);
KERNEL_CPU_DECLARE(jungfrau_calibrate);
KERNEL_CPU_DECLARE(jungfrau_prepare);
KERNEL_CPU_DECLARE(jungfrau_drift);
KERNEL_CPU_DECLARE(jungfrau_convert_f32);
KERNEL_CPU_DECLARE(jungfrau_convert_i16);
KERNEL_CPU_DECLARE(jungfrau_convert_i32);
KERNEL_CPU_DECLARE(jungfrau_sum_f32);
KERNEL_CPU_DECLARE(jungfrau_sum_i16);
KERNEL_CPU_DECLARE(jungfrau_sum_i32);
KERNEL_CPU_DECLARE(jungfrau_image_f32);
KERNEL_CPU_DECLARE(jungfrau_image_i16);
KERNEL_CPU_DECLARE(jungfrau_image_i32);
KERNEL_CPU_DECLARE(jungfrau_assemble_f32);
KERNEL_CPU_DECLARE(jungfrau_assemble_i16);
KERNEL_CPU_DECLARE(jungfrau_assemble_i32);
KERNEL_CPU_DECLARE(jungfrau_sparse);
KERNEL_CPU_DECLARE(jungfrau_clusters);
