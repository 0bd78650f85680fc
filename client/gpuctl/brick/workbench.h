/* What the brick commands share: layout options, input files, and buffers and jobs on a device. */
#pragma once

#include "client/gpuctl/command.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/transfer.h"

enum { AXES = 3, NEIGHBOURS = 27, MAX_INPUTS = 16 };

/* Every command's table begins with these. */
enum { OPTION_OUTPUT, OPTION_FORCE, OPTION_BRICK, OPTION_GRID, OPTION_FOLD, OPTION_GHOST, COMMON_OPTIONS };

/* clang-format off */
#define LAYOUT_OPTIONS(output_help, ghost_help)                                                          \
	[OPTION_OUTPUT] = { "output", "FILE", (output_help), 'o', .required = true },                  \
	[OPTION_FORCE] = { .name = "force", .help = "replace the output if it exists", 'f' },          \
	[OPTION_BRICK] = { .name = "brick", "Z,Y,X", "a brick's shape (default: 8,8,8)" },             \
	[OPTION_GRID] = { .name = "grid", "FILE", "the brick number at each position (default: row-major)" }, \
	[OPTION_FOLD] = { .name = "fold", "Z,Y,X", "a vector's shape in a brick (default: 1,1,1)" },   \
	[OPTION_GHOST] = { .name = "ghost", "N|Z,Y,X", (ghost_help) }
/* clang-format on */

struct workbench {
	const struct call *call;
	uint64_t brick[AXES], fold[AXES], ghost[AXES];
	struct layout whole; /* the plain array, ghosts included */
	uint64_t volume, bricks;

	const char *paths[MAX_INPUTS + 3]; /* of every file that is read */
	size_t path_count;
	struct array_file {
		struct input input;
		struct npy_reader reader;
	} files[MAX_INPUTS];
	size_t file_count;
	struct array grid_table;

	struct output *output;
	struct session session;
	gpujob_queue *queue;
	gpujob_memory *grid;
};

/* The field numbered `index` among the `count` that are interleaved in `storage`. */
struct field {
	gpujob_memory *storage;
	uint64_t index, count;
};

/* These two return 0 or the exit status. `ghost` is the default width. */
int call_triple(const struct call *call, int option, uint64_t least, uint64_t most, uint64_t triple[AXES]);
int workbench_init(struct workbench *work, const struct call *call, uint64_t ghost);

/* Opens the next of work->files, which must hold f32 or f64. */
int workbench_open_file(struct workbench *work, const char *path, gpujob_error *err);

/* Loads a small file whole. */
int workbench_load(struct workbench *work, const char *path, struct array *out, gpujob_error *err);

/* Checks that `whole`, which `name` names, can be cut into bricks and ghosts, and loads the grid. */
int workbench_set_array(struct workbench *work, const char *name, const struct layout *whole,
			gpujob_error *err);

/* Loads `count` brick numbers of any integer type, as u32. The caller frees *out whatever the result. */
int workbench_load_table(struct workbench *work, const char *path, uint64_t count, struct array *out,
			 gpujob_error *err);

/* Opens the output and then the session; call it once every input is checked. */
int workbench_connect(struct workbench *work, gpujob_error *err);

int workbench_buffer(const struct workbench *work, const struct layout *layout, gpujob_memory **out,
		     gpujob_error *err);

/* A buffer with the contents of `array`; NULL if it has no data. */
int workbench_send(const struct workbench *work, const struct array *array, gpujob_memory **out,
		   gpujob_error *err);

/* Submits brick.NAME_TYPE on `field`, leaving out a shell of `ghost`. `other` is the
 * kernel's second array, and `rest` are the `count` arguments after the layout. */
int workbench_submit(const struct workbench *work, const char *name, struct field field, gpujob_arg other,
		     const uint64_t ghost[AXES], const gpujob_arg *rest, size_t count, gpujob_error *err);

/* Packs the whole of `array`. */
int workbench_pack(const struct workbench *work, gpujob_memory *array, struct field field, gpujob_error *err);

/* Unpacks the interior into the output. *saved gets its layout. */
int workbench_save_interior(const struct workbench *work, struct field field, struct layout *saved,
			    gpujob_error *err);

int workbench_save(const struct workbench *work, gpujob_memory *buffer, const struct layout *layout,
		   gpujob_error *err);

/* Reports the output, with `remark` after it, or the failure. Frees everything; returns the exit status. */
int workbench_finish(struct workbench *work, int rc, const struct layout *saved, const char *remark,
		     const gpujob_error *err);

static inline gpujob_arg all_or_none(const gpujob_memory *memory)
{
	return memory ? gpujob_all(memory) : gpujob_none();
}
