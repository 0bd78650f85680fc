#include "client/formats/frames.h"
#include "client/formats/npy.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <math.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static char folder[] = "/tmp/gpujob-formats-XXXXXX";
static gpujob_error err;

static void enter_folder(void)
{
	cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static void remove_folder(void)
{
	nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

TestSuite(npy, .init = enter_folder, .fini = remove_folder);
TestSuite(output, .init = enter_folder, .fini = remove_folder);
TestSuite(frames, .init = enter_folder, .fini = remove_folder);

static void write_file(const char *path, const void *data, size_t size)
{
	FILE *file = fopen(path, "wb");
	cr_assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

/* Writes x.npy with no padding, which the length field allows. */
static void write_npy(int version, const char *dictionary, const void *data, size_t size)
{
	FILE *file = fopen("x.npy", "wb");
	cr_assert(file);
	uint32_t length = (uint32_t)strlen(dictionary);
	fprintf(file, "\x93NUMPY%c%c", version, 0);
	fwrite(&length, version == 1 ? 2 : 4, 1, file);
	fputs(dictionary, file);
	cr_assert(fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static void expect_array(const char *layout, const void *data)
{
	struct array array;
	cr_assert_eq(npy_load("x.npy", &array, &err), 0, "%s", err.message);
	struct layout_text text = layout_text(&array.layout);
	cr_expect_str_eq(text.text, layout);
	cr_expect_eq(memcmp(array.data, data, layout_bytes(&array.layout)), 0, "the data of %s differ",
		     layout);
	array_free(&array);
}

static off_t size_of(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 ? status.st_size : -1;
}

static size_t entry_count(void)
{
	glob_t found;
	cr_assert_eq(glob("*", GLOB_PERIOD, NULL, &found), 0);
	size_t count = found.gl_pathc - 2; /* . and .. */
	globfree(&found);
	return count;
}

Test(npy, reads_every_version_with_keys_in_any_order)
{
	static const char *const dictionaries[] = {
		"{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }    \n",
		"{\"shape\":(2L,3L,),\"descr\":\"<i2\",\"fortran_order\":False}",
		" { 'fortran_order' : False ,\n 'shape' : ( 2 , 3 ) , 'descr' : '=i2' }",
	};
	const int16_t values[] = { 1, -2, 3, -4, 5, -6 };
	for (int version = 1; version <= 3; version++) {
		write_npy(version, dictionaries[version - 1], values, sizeof values);
		expect_array("i16[2,3]", values);
	}
}

Test(npy, reads_scalars_and_empty_arrays)
{
	const double value = 2.5;
	write_npy(1, "{'descr': '<f8', 'fortran_order': True, 'shape': ()}", &value, sizeof value);
	expect_array("f64[]", &value);
	write_npy(1, "{'descr': '>c16', 'fortran_order': True, 'shape': (0, 7)}", "", 0);
	expect_array("c128[0,7]", "");
}

Test(npy, swaps_each_half_of_a_complex_number)
{
	write_npy(1, "{'descr': '>c8', 'fortran_order': False, 'shape': (1,)}", "\x3f\x80\0\0\xc0\0\0\0", 8);
	expect_array("c64[1]", (const float[]){ 1, -2 });
}

Test(npy, gives_the_values_of_half_floats)
{
	const uint16_t bits[] = { 0x3C00, 0xC100, 0x0001, 0x7BFF, 0xFC00, 0x7E00 };
	const double values[] = { 1, -2.5, 0x1p-24, 65504, -INFINITY };
	for (unsigned i = 0; i < 5; i++)
		cr_expect_eq(element_value(ELEMENT_F16, bits, i), values[i]);
	cr_expect(isnan(element_value(ELEMENT_F16, bits, 5)));
}

/* The larger shapes need two windows: one is read across the gaps, the other column by column. */
Test(npy, reads_fortran_order_in_pieces)
{
	static const uint32_t shapes[][3] = { { 1, 2, 3 }, { 5, 1, 4 }, { 65, 511, 513 }, { 19000, 25, 40 } };
	for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++) {
		uint32_t a = shapes[s][0], b = shapes[s][1], c = shapes[s][2], count = a * b * c;
		uint32_t *values = malloc(count * sizeof *values), *next = values;
		cr_assert(values);
		for (uint32_t k = 0; k < c; k++)
			for (uint32_t j = 0; j < b; j++)
				for (uint32_t i = 0; i < a; i++)
					*next++ = (i * b + j) * c + k;
		char dictionary[96];
		snprintf(dictionary, sizeof dictionary,
			 "{'descr':'<u4','fortran_order':True,'shape':(%u,%u,%u)}", a, b, c);
		write_npy(1, dictionary, values, count * sizeof *values);

		struct input input;
		struct npy_reader reader;
		cr_assert(input_open("x.npy", &input, &err) == 0 &&
			  npy_reader_open(&input, &reader, &err) == 0);
		uint32_t cut = count / 3, wrong = 0;
		cr_assert_eq(npy_read(&reader, 0, cut, values, &err), 0);
		cr_assert_eq(npy_read(&reader, cut, count - cut, values + cut, &err), 0);
		cr_expect_eq(npy_read(&reader, count, 1, values, &err), -ERANGE);
		for (uint32_t i = 0; i < count; i++)
			wrong += values[i] != i;
		cr_expect_eq(wrong, 0, "%s", dictionary);
		npy_reader_close(&reader);
		input_close(&input);
		free(values);
	}
}

Test(npy, names_what_it_refuses)
{
	static const struct {
		const char *descr, *shape, *words;
	} cases[] = {
		{ "'|O'", "(1,)", "object" },
		{ "[('a', '<f4')]", "(1,)", "structured" },
		{ "'<U3'", "(1,)", "string" },
		{ "'<M8[ns]'", "(1,)", "date" },
		{ "'<f16'", "(1,)", "<f16" },
		{ "''", "(1,)", "'descr'" },
		{ "'<f4'", "(3,)", "truncated" },
		{ "'<f4'", "(4294967296, 4294967296)", "overflows" },
		{ "'|u1'", "(99999999999999999999999,)", "overflows" },
		{ "'<f4'", "(-1,)", "'shape'" },
		{ "'<f4'", "(1 1)", "'shape'" },
		{ "'<f4'", "(1,), 'shape': (1,)", "repeated" },
		{ "'<f4'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)", "32 axes" },
	};
	struct array array;
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		char dictionary[200];
		snprintf(dictionary, sizeof dictionary, "{'descr': %s, 'fortran_order': False, 'shape': %s}",
			 cases[i].descr, cases[i].shape);
		write_npy(1, dictionary, "12345678", 8);
		cr_assert_lt(npy_load("x.npy", &array, &err), 0, "%s", dictionary);
		cr_expect(strstr(err.message, cases[i].words), "%s: %s", dictionary, err.message);
	}
	write_npy(4, "{}", "", 0);
	cr_expect_eq(npy_load("x.npy", &array, &err), -ENOTSUP);
}

Test(npy, refuses_every_cut_of_a_header)
{
	char dictionary[] = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 2), }";
	struct array array;
	for (size_t length = strlen(dictionary); length--;) {
		dictionary[length] = '\0';
		write_npy(1, dictionary, "12345678", 8);
		cr_expect_eq(npy_load("x.npy", &array, &err), -EINVAL, "%s", dictionary);
	}
}

Test(npy, saves_every_type_and_rank_aligned)
{
	unsigned char bytes[3 * 16];
	for (size_t i = 0; i < sizeof bytes; i++)
		bytes[i] = (unsigned char)i;
	for (enum element type = 0; type < ELEMENT_COUNT; type++) {
		struct layout layout = { .type = type };
		for (unsigned axis = 0; axis < ARRAY_MAX_RANK; axis++)
			layout.shape[axis] = axis ? 1 : 3;
		for (; layout.rank <= ARRAY_MAX_RANK; layout.rank++) {
			char file[NPY_HEADER_ROOM + sizeof bytes];
			size_t length = npy_header_format(&layout, 0, file);
			cr_expect_eq(length % 64, 0);
			memcpy(file + length, bytes, sizeof bytes);
			write_file("x.npy", file, length + layout_bytes(&layout));
			expect_array(layout_text(&layout).text, bytes);
			cr_assert_eq(unlink("x.npy"), 0);
		}
	}
}

Test(output, appears_only_when_committed)
{
	struct output *output;
	for (int commit = 0; commit < 2; commit++) {
		cr_assert_eq(output_new("out", NULL, &output, &err), 0);
		cr_expect_eq(output_reserve(output, 1 << 20, &err), 0);
		cr_expect_eq(output_write(output, "abc", 3, &err), 0);
		cr_expect_neq(access("out", F_OK), 0);
		if (commit)
			cr_expect_eq(output_commit(output, &err), 0);
		output_free(output);
		cr_expect_eq(entry_count(), (size_t)commit);
	}
	cr_expect_eq(size_of("out"), 3);
}

static void make_fail(unsigned call, unsigned cause)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | cause),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { sizeof filter / sizeof *filter, filter };
	cr_assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
		  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static int commit_text(const char *path, const char *text)
{
	struct output *output;
	cr_assert_eq(output_new(path, &(struct output_options){ .replace = true }, &output, &err), 0);
	cr_assert_eq(output_write(output, text, strlen(text), &err), 0);
	int rc = output_commit(output, &err);
	output_free(output);
	return rc;
}

Test(output, gets_no_name_if_the_disk_does_not_take_it)
{
	make_fail(SYS_fsync, EINVAL);
	cr_expect_eq(commit_text("out", "old"), 0, "a file system that cannot sync is no failure");
	make_fail(SYS_fsync, EIO);
	cr_expect_eq(commit_text("out", "newer"), -EIO);
	cr_expect_eq(commit_text("other", "newer"), -EIO);
	cr_expect_eq(size_of("out"), 3);
	cr_expect_eq(entry_count(), 1);
}

Test(output, a_failure_of_the_early_write_back_is_not_lost)
{
	struct output *output;
	make_fail(SYS_fdatasync, ENOSPC);
	cr_assert_eq(output_new("out", NULL, &output, &err), 0);
	int rc = 0;
	for (int ms = 0; ms < 20000 && rc == 0; ms++, usleep(1000))
		rc = output_write_at(output, 8 << 20, "x", 1, &err);
	cr_expect_eq(rc, -ENOSPC);
	cr_expect_eq(output_commit(output, &err), -ENOSPC);
	output_free(output);
	cr_expect_eq(entry_count(), 0);
}

/* Of the file that is open as `fd`; -1 before Linux 6.5. */
static int64_t dirty_bytes(int fd)
{
	enum { SYS_CACHESTAT = 451 };
	uint64_t whole[2] = { 0 }, pages[5];
	return syscall(SYS_CACHESTAT, fd, whole, pages, 0) < 0 ? -1 : (int64_t)pages[1] * getpagesize();
}

Test(output, goes_to_the_disk_while_it_is_written)
{
	static const char block[1 << 20];
	struct output *output;
	int fd = open(".", O_RDONLY); /* the output gets the same number */
	close(fd);
	cr_assert_eq(output_new("out", NULL, &output, &err), 0);
	cr_assert_eq(output_write(output, block, sizeof block, &err), 0);
	if (dirty_bytes(fd) <= 0) {
		output_free(output);
		cr_skip_test("this kernel or file system does not tell which pages are dirty");
	}
	for (int i = 0; i < 8; i++)
		cr_assert_eq(output_write(output, block, sizeof block, &err), 0);
	/* The kernel itself would begin after 30 s. */
	for (int ms = 0; ms < 20000 && dirty_bytes(fd) > 4 << 20; ms++)
		usleep(1000);
	cr_expect_leq(dirty_bytes(fd), 4 << 20);
	cr_expect_eq(output_commit(output, &err), 0);
	cr_expect_eq(dirty_bytes(fd), 0);
	output_free(output);
}

Test(output, spares_a_file_that_appeared_meanwhile)
{
	struct output *output;
	cr_assert_eq(output_new("out", NULL, &output, &err), 0);
	write_file("out", "theirs", 6);
	cr_expect_eq(output_commit(output, &err), -EEXIST);
	output_free(output);
	cr_expect_eq(size_of("out"), 6);
	cr_expect_eq(entry_count(), 1);
}

Test(output, replaces_the_target_of_a_link)
{
	write_file("x.npy", "old", 3);
	cr_assert_eq(symlink("x.npy", "link.npy"), 0);
	cr_expect_eq(commit_text("link.npy", "newer"), 0);
	cr_expect_eq(size_of("x.npy"), 5);
	cr_expect_eq(entry_count(), 2);
}

Test(output, refuses_an_input_a_folder_and_a_missing_folder)
{
	const struct output_options options = { true, (const char *const[]){ "in" }, 1 };
	struct output *output;
	write_file("in", "data", 4);
	cr_assert_eq(link("in", "twin"), 0);
	cr_expect_eq(output_new("twin", &options, &output, &err), -EINVAL);
	cr_expect_eq(output_new(".", &options, &output, &err), -EINVAL);
	cr_expect_eq(output_new("nowhere/out", &options, &output, &err), -ENOENT);
}

Test(frames, a_batch_spans_files_and_skips_dat_headers)
{
	write_file("a.bin", (const uint16_t[]){ 1, 2, 3, 4 }, 8);
	write_file("b.dat", (const uint16_t[20]){ [8] = 5, 6, [18] = 7, 8 }, 40);
	const char *const paths[] = { "a.bin", "b.dat" };
	struct frames *frames;
	cr_assert_eq(frames_open(paths, 2, (struct frame_shape){ 1, 2 }, &frames, &err), 0, "%s",
		     err.message);
	cr_expect_eq(frames_info(frames)->count, 4);
	uint16_t words[8];
	cr_expect_eq(frames_read(frames, words, 3, &err), 3);
	cr_expect_eq(frames_read(frames, words + 6, 3, &err), 1);
	cr_expect_eq(frames_read(frames, words, 3, &err), 0);
	cr_expect_eq(memcmp(words, (const uint16_t[]){ 1, 2, 3, 4, 5, 6, 7, 8 }, sizeof words), 0);
	frames_close(frames);
}

Test(frames, a_file_that_shrinks_is_an_error)
{
	const char *const paths[] = { "a.bin" };
	for (int read_first = 0; read_first < 2; read_first++) {
		struct frames *frames;
		uint16_t words[4] = { 0 };
		write_file("a.bin", words, sizeof words);
		cr_assert_eq(frames_open(paths, 1, (struct frame_shape){ 1, 1 }, &frames, &err), 0);
		cr_assert_eq(frames_read(frames, words, read_first, &err), read_first);
		cr_assert_eq(truncate("a.bin", 4), 0);
		cr_expect_eq(frames_read(frames, words, 4, &err), read_first ? -ENODATA : -ESTALE);
		frames_close(frames);
	}
}
