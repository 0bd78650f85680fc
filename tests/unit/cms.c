/* The CMS kernels against the model: at each instruction set and on any number of threads, or with
 * GPUJOB_TEST_BACKEND=cuda on grids of any shape. */
#include "kernels/cms/cms.h"
#include "kernels/isa.h"
#include "kernels/table.h"
#include "tests/unit/backend_rig.h"
#include "tests/unit/cms_model.h"

#include <criterion/criterion.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { ARENA_BYTES = 4 << 20, GUARD = 64, UNWRITTEN = 0xa5 };

/* Every array lies in the arena, between guards. Tests write inputs and the right outputs in `wanted`. */
static struct memory arena;
static _Alignas(64) unsigned char wanted[ARENA_BYTES];
static uint64_t used, map_end;

static struct model_map map;
static struct operand table;

static void *add_array(struct task *task, unsigned param, uint64_t count, size_t size)
{
	uint64_t offset = (used + 63) / 64 * 64 + rig_random(8) * size;
	cr_assert_leq(offset + count * size + GUARD, ARENA_BYTES);
	memset(wanted + used, UNWRITTEN, offset + count * size + GUARD - used);
	used = offset + count * size + GUARD;
	task->operands[param] =
		(struct operand){ &arena, offset, count * size, task->kernel->params[param].access };
	return wanted + offset;
}

static struct task task_for(const char *name)
{
	struct task task = rig_kernel_task(name, 0);
	memset(task.operands, 0, sizeof task.operands);
	used = map_end;
	return task;
}

/* The shares go in falling order, so none can lean on the one before it. */
static void run_on_cpu(struct task *task, enum kernel_isa isa, unsigned threads)
{
	struct kernel_call call = task->call;
	uint64_t size = kernel_workspace(task->kernel, &call);
	cr_assert_eq(posix_memalign(&call.workspace, KERNEL_WORKSPACE_ALIGNMENT, size), 0);
	memset(call.workspace, UNWRITTEN, size);
	call.results = memset(task->results, 0, sizeof task->results);
	for (unsigned i = 0; i < task->operand_count; i++)
		if (task->operands[i].memory)
			call.args[i].data = (char *)arena.host + task->operands[i].offset;
	for (unsigned step = 0; step < kernel_cpu_steps(task->kernel); step++)
		for (unsigned index = threads; index-- > 0;)
			task->kernel->cpu[isa](&call, (struct kernel_share){ index, threads, step });
	free(call.workspace);
}

static const unsigned thread_counts[] = { 1, 3, 16 };
static const struct kernel_grid grids[] = {
	{ { 0 }, { 0 } }, { { 1 }, { 1 } }, { { 2, 1, 2 }, { 7, 3, 2 } }, { { 3 }, { 1024 } }
};

static size_t way_count(void)
{
	return rig.backend == &cpu_backend ? COUNT(thread_counts) * (kernel_isa_best() + 1) : COUNT(grids);
}

static void run(struct task *task, size_t way)
{
	memcpy(arena.host, wanted, used);
	for (const struct operand *array = task->operands; array < task->operands + task->operand_count;
	     array++)
		if (array->access == KERNEL_WRITE)
			memset((char *)arena.host + array->offset, UNWRITTEN, array->size);
	struct error err;
	if (rig.backend == &cpu_backend) {
		run_on_cpu(task, way / COUNT(thread_counts), thread_counts[way % COUNT(thread_counts)]);
	} else {
		task->grid = grids[way];
		cr_assert_eq(rig_run(task, &err), 0, "%s", err.message);
	}
}

static void check(struct task *task, const uint64_t results[KERNEL_MAX_RESULTS])
{
	for (size_t way = 0; way < way_count(); way++) {
		run(task, way);
		cr_assert_eq(memcmp(arena.host, wanted, used), 0, "%s, way %zu, dim %lu", task->kernel->name,
			     way, task->call.dims[0]);
		for (size_t i = 0; task->kernel->results[i]; i++)
			cr_assert_eq(task->results[i], results[i], "%s is %lu, not %lu, in way %zu",
				     task->kernel->results[i], task->results[i], results[i], way);
	}
}

/* Takes whatever the first way writes as right. */
static void adopt(struct task *task)
{
	run(task, 0);
	memcpy(wanted, arena.host, used);
}

/* ---- the map ---- */

/* Neighbouring slots tend to share a module, and a few are impossible. */
static void random_map(uint32_t size)
{
	map.size = size;
	for (size_t slot = 0; slot < MODEL_SLOTS; slot++) {
		uint32_t noise = (uint32_t)rig_random(UINT32_MAX) & 0xf10ff003;
		uint32_t raw_id =
			noise | (uint32_t)(rig_random(3) << 25 | rig_random(5) << 20 | rig_random(9) << 2);
		map.raw_id[slot] = rig_random(10) ? raw_id : 9999;
		map.roc_in_det[slot] = (uint32_t)rig_random(rig_random(100) ? 16 : 40);
		map.module[slot] = (uint32_t)(rig_random(100) ? slot / 29 : 1998 + rig_random(4));
		map.bad[slot] = rig_random(10) ? 0 : (uint8_t)rig_random(256);
		map.skip[slot] = rig_random(20) == 0;
	}
}

static void prepare(uint32_t size, bool with_skip)
{
	random_map(size);
	map_end = 0;
	struct task task = task_for("cms.prepare");
	add_array(&task, MAP_TABLE, CMS_TABLE_ENTRIES, 8);
	table = task.operands[MAP_TABLE];
	table.access = KERNEL_READ;
	map_end = used;
	memcpy(add_array(&task, MAP_RAW_ID, MODEL_SLOTS, 4), map.raw_id, sizeof map.raw_id);
	memcpy(add_array(&task, MAP_ROC_IN_DET, MODEL_SLOTS, 4), map.roc_in_det, sizeof map.roc_in_det);
	memcpy(add_array(&task, MAP_MODULE, MODEL_SLOTS, 4), map.module, sizeof map.module);
	memcpy(add_array(&task, MAP_BAD, MODEL_SLOTS, 1), map.bad, sizeof map.bad);
	if (with_skip)
		memcpy(add_array(&task, MAP_SKIP, MODEL_SLOTS, 1), map.skip, sizeof map.skip);
	else
		memset(map.skip, 0, sizeof map.skip);
	task.call.args[MAP_SIZE].integer = size;

	uint64_t counts[KERNEL_MAX_RESULTS] = { 0 };
	for (size_t slot = 1; slot <= size && slot < MODEL_SLOTS; slot++)
		if (map.raw_id[slot] != 9999)
			counts[map.roc_in_det[slot] < 16 && map.module[slot] < 2000 ? MAP_CONNECTED
										    : MAP_REJECTED]++;
	adopt(&task);
	check(&task, counts);
}

static void set_up(void)
{
	rig_open(1);
	struct error err;
	cr_assert_eq(rig_region(&arena, ARENA_BYTES, &err), 0, "%s", err.message);
	arena.in_place = true; /* so that a GPU could hit the guards too */
}

static void tear_down(void)
{
	rig_region_free(&arena);
	rig_close();
}

TestSuite(cms, .init = set_up, .fini = tear_down);

/* ---- digis ---- */

struct event {
	uint64_t words;
	unsigned wild;     /* percent of words that are any 32 bits, on any FED */
	uint64_t gap;      /* zero words in the middle */
	uint64_t records;  /* room; 0 leaves the array out */
	unsigned left_out; /* a bit for each of the six outputs */
	bool no_quality;
};

static void random_words(const struct event *event, uint32_t *words, uint8_t *feds)
{
	uint32_t slot = 0;
	for (uint64_t i = 0; i < event->words; i++) {
		bool wild = rig_random(100) < event->wild;
		bool in_gap = i >= (event->words - event->gap) / 2 && i <= (event->words + event->gap) / 2;
		if (!in_gap && rig_random(20) == 0)
			slot = rig_random(8) ? (uint32_t)rig_random(MODEL_SLOTS) : MODEL_SLOTS - 1;
		uint32_t address = (slot / 8 % 48 + 1) << 5 | (slot % 8 + 1);
		uint32_t pixel = (uint32_t)(rig_random(26) << 8 | (2 + rig_random(78)));
		if (rig_random(100) < event->wild)
			pixel = (uint32_t)rig_random(1 << 13);
		words[i] = wild ? (uint32_t)rig_random(UINT32_MAX)
				: address << 21 | pixel << 8 | (uint32_t)rig_random(256);
		if (in_gap && event->gap)
			words[i] = 0;
		feds[i / 2] = (uint8_t)(wild ? rig_random(256) : slot / 384);
	}
}

static size_t output_size(unsigned param)
{
	return param < DIGI_PACKED ? 2 : 4;
}

static struct task digi_task(const struct event *event)
{
	struct task task = task_for("cms.digi");
	task.operands[DIGI_TABLE] = table;
	task.call.dims[DIGI_PAIRS] = event->words / 2;
	task.call.dims[DIGI_RECORDS] = event->records;
	task.call.args[DIGI_NO_QUALITY].integer = event->no_quality;
	uint32_t *words = add_array(&task, DIGI_WORDS, event->words, 4);
	random_words(event, words, add_array(&task, DIGI_FEDS, event->words / 2, 1));
	for (unsigned param = DIGI_XX; param <= DIGI_RAW_ID; param++)
		if (!(event->left_out >> (param - DIGI_XX) & 1))
			add_array(&task, param, event->words, output_size(param));
	if (event->records)
		add_array(&task, DIGI_ERR, 3 * event->records, 4);
	return task;
}

static void check_event(struct event event)
{
	struct task task = digi_task(&event);
	const uint32_t *words = (const uint32_t *)(wanted + task.operands[DIGI_WORDS].offset);
	const uint8_t *feds = wanted + task.operands[DIGI_FEDS].offset;
	uint64_t counts[KERNEL_MAX_RESULTS] = { 0 };
	uint32_t module = 9999;
	for (uint64_t i = 0; i < event.words; i++) {
		struct model_word word = model_decode(&map, words[i], feds[i / 2], !event.no_quality);
		const uint32_t values[] = {
			word.x,     word.y, word.adc, word.module, word.x + (word.y << 11) + (word.adc << 22),
			word.raw_id
		};
		for (unsigned param = DIGI_XX; param <= DIGI_RAW_ID; param++)
			if (task.operands[param].memory)
				memcpy(wanted + task.operands[param].offset + i * output_size(param),
				       &values[param - DIGI_XX], output_size(param));
		const uint32_t record[] = { word.blamed, words[i], word.error + 256 * feds[i / 2] };
		if (word.error && counts[DIGI_ERRORS] < event.records)
			memcpy(wanted + task.operands[DIGI_ERR].offset + counts[DIGI_ERRORS] * sizeof record,
			       record, sizeof record);
		counts[DIGI_ERRORS] += word.error != 0;
		if (word.module == 9999)
			continue;
		counts[DIGI_DIGIS]++;
		counts[DIGI_MODULES] += word.module != module;
		module = word.module;
	}
	check(&task, counts);
}

Test(cms, decodes_events_of_any_length_and_any_share_of_errors)
{
	static const uint64_t lengths[] = { 0, 2, 30, 34, 254, 256, 258, 1000, 5122 };
	static const unsigned shares[] = { 0, 5, 100 };
	prepare(MODEL_SLOTS, true);
	for (size_t i = 0; i < COUNT(lengths); i++)
		for (size_t s = 0; s < COUNT(shares); s++)
			check_event((struct event){ lengths[i], shares[s], .records = lengths[i],
						    .no_quality = (i + s) % 2 });
	check_event((struct event){ 70002, 30, .records = 70002 });
}

Test(cms, counts_runs_across_gaps_and_errors_beyond_the_room_for_them)
{
	prepare(30001, false);
	for (uint64_t gap = 100; gap <= 1500; gap += 200)
		check_event((struct event){ 1500, .gap = gap });
	for (uint64_t records = 0; records < 1000; records = 3 * records + 1)
		check_event((struct event){ 2000, 20, .records = records });
	for (unsigned output = 0; output <= 6; output++)
		check_event((struct event){ 600, 5, .left_out = output < 6 ? 1U << output : 63 });
}

Test(cms, stays_within_its_arrays_with_a_garbage_table)
{
	prepare(0, false);
	for (uint64_t i = 0; i < table.size; i++)
		wanted[table.offset + i] = (unsigned char)rig_random(256);
	struct task task = digi_task(&(struct event){ 3002, 50, .records = 3002 });
	adopt(&task);
	for (unsigned i = 0; i < task.operand_count; i++)
		for (size_t byte = 0; task.operands[i].memory && byte < GUARD; byte++)
			cr_assert_eq(wanted[task.operands[i].offset + task.operands[i].size + byte],
				     UNWRITTEN);
	cr_assert_gt(task.results[DIGI_DIGIS], 0);
	struct task first = task;
	check(&task, first.results);
}

Test(cms, refuses_unusable_scalars_by_name)
{
	struct kernel_call call = {
		.args = { [MAP_SIZE].integer = CMS_SLOTS + 1, [DIGI_NO_QUALITY].integer = 2 }
	};
	cr_expect(strstr(kernel_named("cms.prepare")->check(&call), "size"));
	cr_expect(strstr(kernel_named("cms.digi")->check(&call), "no_quality"));
}

/* ---- clusters ---- */

/* The digis of a run fall in a square of `side` pixels, which may stick out of the module at any corner. */
static void check_clusters(uint64_t words, uint64_t run_length, uint32_t side, unsigned percent_skipped)
{
	struct task task = task_for("cms.cluster");
	task.call.dims[CLUSTER_WORDS] = words;
	uint32_t *digis = add_array(&task, CLUSTER_PACKED, words, 4), x = 0, y = 0;
	uint16_t *modules = add_array(&task, CLUSTER_MODULE, words, 2), module = 0;
	for (uint64_t i = 0; i < words; i++) {
		if (rig_random(run_length) == 0) {
			module = (uint16_t)rig_random(3);
			x = rig_random(2) ? 0 : CMS_ROWS + 1 - side;
			y = rig_random(2) ? 0 : CMS_COLUMNS + 1 - side;
		}
		digis[i] = (uint32_t)(x + rig_random(side) + ((y + rig_random(side)) << 11) +
				      (rig_random(1024) << 22));
		modules[i] = rig_random(100) < percent_skipped ? 9999 : module;
	}
	int32_t *clusters = add_array(&task, CLUSTER_OUT, words, 4);
	check(&task, (const uint64_t[KERNEL_MAX_RESULTS]){ model_cluster(digis, modules, words, clusters) });
}

Test(cms, numbers_clusters_in_the_order_of_their_first_words)
{
	static const uint64_t lengths[] = { 0, 1, 31, 33, 700 };
	for (size_t i = 0; i < COUNT(lengths); i++) {
		check_clusters(lengths[i], 1, 2, 0);
		check_clusters(lengths[i], 20, 8, 10);
		check_clusters(lengths[i], 50, 4, i % 2 ? 100 : 90);
	}
	check_clusters(9001, 60, 12, 1);
}

Test(cms, clusters_a_module_with_thousands_of_digis)
{
	check_clusters(5000, UINT32_MAX, 160, 0); /* many clusters */
	check_clusters(5000, UINT32_MAX, 100, 0); /* pieces that merge late, into long branches */
	check_clusters(2000, UINT32_MAX, 1, 0);   /* one pixel over and over */
}
