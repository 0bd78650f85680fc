#include "client/gpuctl/load/compiler.h"

#include "proto/error.h"

#ifndef GPUJOB_HAVE_CUDA

int compile_to_ptx(const char *path, const char *source, char **ptx, gpujob_error *err)
{
	return fail(err, -ENOTSUP,
		    "this gpuctl was built without CUDA; build a plugin with CMake, and load that");
}

#else

#include <dlfcn.h>
#include <limits.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

#include "client/gpuctl/text.h"

/* clang-format off */
#define NVRTC_CALLS(X) \
	X(CreateProgram) X(CompileProgram) X(DestroyProgram) X(GetErrorString) \
	X(GetProgramLogSize) X(GetProgramLog) X(GetPTXSize) X(GetPTX)
/* clang-format on */

static struct {
#define X(name) __typeof__(nvrtc##name) *(name);
	NVRTC_CALLS(X)
#undef X
} nvrtc;

extern const char kernel_header[], plugin_header[];

/* NVRTC has no C library, and the kernel interface needs little of one. */
static const char integers[] =
	"#pragma once\n"
	"typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;\n"
	"typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;\n"
	"typedef unsigned long uint64_t; typedef unsigned long uintptr_t;\n";
static const char *const header_names[] = { "gpujob/plugin.h", "kernel.h",  "stdint.h",
					    "stddef.h",        "stdbool.h", "math.h" };
static const char *const headers[] = { plugin_header, kernel_header, integers, "", "", "" };

static int open_nvrtc(gpujob_error *err)
{
	void *library = dlopen(NVRTC_LIBRARY, RTLD_NOW);
	bool found = library;
#define X(name) found = found && (*(void **)&nvrtc.name = dlsym(library, "nvrtc" #name));
	NVRTC_CALLS(X)
#undef X
	return found ? 0
		     : fail(err, -ENOENT,
			    "cannot use NVRTC (%s): install it, or add its folder to LD_LIBRARY_PATH",
			    dlerror());
}

static char *fetch(nvrtcProgram program, __typeof__(nvrtcGetPTXSize) *get_size, __typeof__(nvrtcGetPTX) *get)
{
	size_t size = 0;
	char *text = get_size(program, &size) == NVRTC_SUCCESS ? calloc(size + 1, 1) : NULL;
	if (text)
		get(program, text);
	return text;
}

static void show_log(nvrtcProgram program)
{
	char *log = fetch(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog);
	for (char *rest = log, *line; (line = strsep(&rest, "\n")) && (rest || *line); fputc('\n', stderr)) {
		for (char *tab; (tab = strchr(line, '\t'));)
			*tab = ' ';
		print_plain(stderr, line, INT_MAX);
	}
	free(log);
}

int compile_to_ptx(const char *path, const char *source, char **ptx, gpujob_error *err)
{
	int rc = open_nvrtc(err);
	if (rc < 0)
		return rc;
	/* As for the built-in kernels. The driver turns the PTX into code for each card. */
	const char *const options[] = { "--gpu-architecture=compute_75", "--fmad=false",
					"--device-as-default-execution-space" };
	nvrtcProgram program;
	nvrtcResult result = nvrtc.CreateProgram(&program, source, path, sizeof headers / sizeof *headers,
						 headers, header_names);
	if (result == NVRTC_SUCCESS) {
		result = nvrtc.CompileProgram(program, sizeof options / sizeof *options, options);
		show_log(program);
		*ptx = result == NVRTC_SUCCESS ? fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX) : NULL;
		nvrtc.DestroyProgram(&program);
	}
	if (result != NVRTC_SUCCESS)
		return fail(err, -ENOEXEC, "%s does not compile (%s)", path, nvrtc.GetErrorString(result));
	return *ptx ? 0 : fail(err, -ENOMEM, "no memory for the compiled code");
}

#endif
