/* A site's own kernels: a shared object with one family, or PTX that has its manifest inside. */
#pragma once

#include <jansson.h>

#include "kernels/kernel.h"
#include "proto/error.h"

struct plugin {
	struct kernel_family family;
	int fd;
	void *library;    /* of a shared object */
	char *ptx;        /* or else */
	json_t *manifest; /* unless the object has a family of its own */
};

/* Reads and checks it, and takes `fd`, also on failure. The family can then join the table of kernels, after
 * which the plugin is never closed. */
int plugin_open(int fd, struct plugin **out, struct error *err);
void plugin_close(struct plugin *plugin); /* NULL is fine */

/* The manifest in PTX, as text that the caller frees; NULL if there is none. */
char *plugin_manifest_in(const char *ptx);

/* In plugin_manifest.c: makes plugin->family from the JSON text. */
int plugin_read_manifest(struct plugin *plugin, const char *text, struct error *err);
int plugin_check_interface(int64_t interface, struct error *err);
