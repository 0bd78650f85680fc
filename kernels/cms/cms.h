/* The parameters, workspaces and entries of the CMS pixel kernels. */
#pragma once

#include "kernels/kernel.h"

enum { CMS_FEDS = 150, CMS_LINKS = 48, CMS_ROCS = 8, CMS_SLOTS = CMS_FEDS * CMS_LINKS * CMS_ROCS };
enum { CMS_TABLE_ENTRIES = CMS_SLOTS + 1 }; /* slots count from 1 */
enum { CMS_ROWS = 160, CMS_COLUMNS = 416, CMS_MAX_MODULES = 2000 };
enum { CMS_NO_MODULE = 9999, CMS_NO_CLUSTER = -9999 }; /* of a word that gave no digi */

/* ---- cms.prepare ---- */

enum { MAP_RAW_ID, MAP_ROC_IN_DET, MAP_MODULE, MAP_BAD, MAP_SIZE, MAP_TABLE, MAP_SKIP };
enum { MAP_CONNECTED, MAP_REJECTED }; /* results */

/* ---- cms.digi ---- */

enum { DIGI_PAIRS, DIGI_RECORDS }; /* dims */
enum {
	DIGI_TABLE,
	DIGI_WORDS,
	DIGI_FEDS,
	DIGI_XX,
	DIGI_YY,
	DIGI_ADC,
	DIGI_MODULE,
	DIGI_PACKED,
	DIGI_RAW_ID,
	DIGI_ERR,
	DIGI_NO_QUALITY,
};
enum { DIGI_MODULES, DIGI_DIGIS, DIGI_ERRORS }; /* results */

enum {
	CMS_GROUP = 32,
	CMS_TILE = 256,
	CMS_TILE_GROUPS = CMS_TILE / CMS_GROUP
}; /* a group has a u32 of bits */

/* What the first step leaves in the workspace for each tile of words. The second step needs no more to
 * join the runs of modules, and to give each error record its place. */
struct cms_tile {
	uint32_t error_bits[CMS_TILE_GROUPS];
	uint16_t errors, digis, runs;
	uint16_t first_module, last_module; /* if it has digis */
};

/* ---- cms.cluster ---- */

enum { CLUSTER_WORDS }; /* dims */
enum { CLUSTER_PACKED, CLUSTER_MODULE, CLUSTER_OUT };
enum { CLUSTER_CLUSTERS }; /* results */

/* A GPU's workspace, in u32. The CPU needs less. */
enum { CLUSTER_CELLS_PER_WORD = 5, CLUSTER_CELLS_PER_GROUP = 3 };
enum { CLUSTER_SCAN_THREADS = 256 };

KERNEL_CPU_DECLARE(cms_prepare);
KERNEL_CPU_DECLARE(cms_digi);
KERNEL_CPU_DECLARE(cms_cluster);
