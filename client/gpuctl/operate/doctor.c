/* gpuctl doctor. It changes nothing, and never starts the driver, which could hang on a GPU in trouble. */
#include "client/gpuctl/command.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"
#include "proto/protocol.h"
#include "proto/shm.h"

#include <dlfcn.h>
#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MIB 1048576.0
/* Room for the default pool, which takes a quarter at most. */
#define AMPLE_MEMORY (1024 * MIB)
#define LEAST_SHM (16 * MIB)

enum verdict { FINE, WARNING, FAILED };
enum { INDENT = 15 };

struct examination {
	const char *socket;
	json_t *status;     /* NULL if the daemon does not answer, */
	gpujob_error error; /* for this reason */
	const char *subject;
	bool failed;
};

__attribute__((format(printf, 3, 4))) static void judge(struct examination *exam, enum verdict verdict,
							const char *format, ...)
{
	static const char *const words[] = { "ok", "warn", "FAIL" };
	static const enum style styles[] = { STYLE_GOOD, STYLE_WARNING, STYLE_BAD };
	exam->failed |= verdict == FAILED;
	set_style(styles[verdict]);
	int used = printf("%-6s", words[verdict]);
	set_style(STYLE_PLAIN);
	printf("%-*s", INDENT - used, exam->subject);
	va_list args;
	va_start(args, format);
	vprint_wrapped(stdout, INDENT, format, args);
	va_end(args);
}

__attribute__((format(printf, 1, 2))) static void advise(const char *format, ...)
{
	printf("%*s", INDENT, "Fix: ");
	va_list args;
	va_start(args, format);
	vprint_wrapped(stdout, INDENT, format, args);
	va_end(args);
}

static bool runs_on(const struct examination *exam, const char *backend)
{
	const json_t *device = json_array_get(json_object_get(exam->status, "devices"), 0);
	return strcmp(text_at(device, "backend"), backend) == 0;
}

static void check_socket(struct examination *exam)
{
	char link[PATH_MAX];
	snprintf(link, sizeof link, "%s" PROTOCOL_LINK_SUFFIX, exam->socket);
	struct stat file, other;
	if (stat(exam->socket, &file) < 0 || stat(link, &other) < 0) {
		bool closed = errno == EACCES;
		judge(exam, FAILED, "%s or its " PROTOCOL_LINK_SUFFIX ": %s", exam->socket, strerror(errno));
		advise(closed ? "let the daemon's users into the folders above it (chmod o+x)"
			      : "systemctl enable --now gpujob.socket gpujob.service, or start gpujobd "
				"yourself, or name its socket with --socket or " PROTOCOL_SOCKET_VARIABLE);
		return;
	}
	char number[16];
	snprintf(number, sizeof number, "%u", file.st_gid);
	const struct group *entry = getgrgid(file.st_gid);
	const char *group = entry ? entry->gr_name : number;
	unsigned mode = file.st_mode & 07777;
	bool closed = access(exam->socket, W_OK) < 0 || access(link, W_OK) < 0;
	if (!S_ISSOCK(file.st_mode) || !S_ISSOCK(other.st_mode)) {
		judge(exam, FAILED, "%s or its " PROTOCOL_LINK_SUFFIX " is not a socket", exam->socket);
		advise("name the daemon's socket with --socket or " PROTOCOL_SOCKET_VARIABLE);
	} else if (file.st_gid != other.st_gid || !(file.st_mode & other.st_mode & S_IWGRP)) {
		judge(exam, closed ? FAILED : WARNING,
		      "the group %s cannot use both %s and its " PROTOCOL_LINK_SUFFIX, group, exam->socket);
		advise("give both one group and mode 0660 (SocketGroup= and SocketMode= in gpujob.socket)");
	} else if (closed) {
		judge(exam, FAILED, "%s is for the group %s, and this login is not in it", exam->socket,
		      group);
		advise("as root, usermod -aG %s USER; then log in again", group);
	} else if ((file.st_mode | other.st_mode) & S_IWOTH) {
		judge(exam, WARNING, "any user can write to %s, and so use the devices", exam->socket);
		advise("give it and its " PROTOCOL_LINK_SUFFIX " mode 0660 (SocketMode= in gpujob.socket)");
	} else {
		judge(exam, FINE, "%s has mode %04o and the group %s", exam->socket, mode, group);
	}
}

static void check_daemon(struct examination *exam)
{
	const char *version = text_at(exam->status, "version");
	if (!exam->status) {
		judge(exam, FAILED, "%s", exam->error.message);
		if (exam->error.code != -EACCES)
			advise("see why it is not serving with systemctl status gpujob, journalctl -u gpujob "
			       "and gpujobd --check-config");
	} else if (strcmp(version, GPUJOB_VERSION) != 0) {
		judge(exam, WARNING, "it is version %s, and this gpuctl is " GPUJOB_VERSION, version);
		advise("when no data are being taken, systemctl restart gpujob");
	} else if (json_is_true(json_object_get(exam->status, "stopping"))) {
		judge(exam, FAILED, "it is stopping");
		advise("when it has finished its jobs, systemctl start gpujob");
	} else {
		judge(exam, FINE, "version %s answers, and has been up for %s", version,
		      duration_text(number_at(exam->status, "uptime_seconds")).text);
	}
}

static void check_device(struct examination *exam, const json_t *device)
{
	char name[160];
	snprintf(name, sizeof name, "%.0f (%s)", number_at(device, "index"), text_at(device, "name"));
	bool fine = strcmp(text_at(device, "state"), "up") == 0;
	if (!fine) {
		judge(exam, FAILED, "%s is %s: %s", name, text_at(device, "state"),
		      text_at(device, "reason"));
		advise("the daemon keeps trying; if the device stays down, see nvidia-smi and dmesg");
	} else if (number_at(device, "restarts")) {
		judge(exam, WARNING, "%s has had restarts (%.0f), the last because %s", name,
		      number_at(device, "restarts"), text_at(device, "last_fault"));
		advise("gpuctl events --once shows whether a client was to blame");
		fine = false;
	}
	if (number_at(device, "xid_errors")) {
		judge(exam, WARNING, "%s has reported Xid %.0f", name, number_at(device, "last_xid"));
		advise("see dmesg, and look the number up in NVIDIA's list of Xid errors");
		fine = false;
	}
	/* Not the generation, which an idle GPU lowers to save power. */
	if (number_at(device, "pcie_width") &&
	    number_at(device, "pcie_width") < number_at(device, "pcie_max_width")) {
		judge(exam, WARNING, "%s uses %.0f of its %.0f PCIe lanes", name,
		      number_at(device, "pcie_width"), number_at(device, "pcie_max_width"));
		advise("reseat the card, or move it to a slot with all its lanes");
		fine = false;
	}
	if (fine)
		judge(exam, FINE, "%s is up", name);
}

static void check_devices(struct examination *exam)
{
	size_t i;
	const json_t *device;
	json_array_foreach(json_object_get(exam->status, "devices"), i, device)
		check_device(exam, device);
}

/* As 1000 * major + 10 * minor, or 0 if there is no driver. */
static int driver_version(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_LAZY);
	int (*get)(int *) = library ? (int (*)(int *))dlsym(library, "cuDriverGetVersion") : NULL;
	int version = 0;
	return get && get(&version) == 0 ? version : 0;
}

static void check_driver(struct examination *exam)
{
	if (runs_on(exam, "cuda")) {
		judge(exam, FINE, "the daemon has loaded the NVIDIA driver");
		return;
	}
	if (exam->status && !*text_at(exam->status, "note")) {
		judge(exam, FINE, "none is needed, as the daemon was told to use the CPU");
		return;
	}
	int version = driver_version();
	if (!CUDA_MAJOR) {
		judge(exam, WARNING, "this build has no CUDA support");
		advise("build with the CUDA Toolkit installed, or set \"backend\": \"cpu\" in the "
		       "configuration");
	} else if (version / 1000 < CUDA_MAJOR) {
		if (version)
			judge(exam, FAILED, "it supports only CUDA %d.%d", version / 1000,
			      version % 1000 / 10);
		else
			judge(exam, exam->status ? WARNING : FAILED,
			      "there is no NVIDIA driver (libcuda.so.1)");
		advise("install one for CUDA %d or later, or set \"backend\": \"cpu\" in the configuration",
		       CUDA_MAJOR);
	} else if (exam->status) {
		judge(exam, WARNING, "the daemon is %s", text_at(exam->status, "note"));
		advise("once nvidia-smi shows the GPU to the daemon's user, restart the daemon");
	} else if (access("/dev/nvidiactl", F_OK) < 0 || access("/dev/nvidia-uvm", F_OK) < 0) {
		judge(exam, FAILED,
		      "/dev/nvidiactl or /dev/nvidia-uvm is missing, so its modules are not loaded");
		advise("as root, nvidia-modprobe -c 0 && nvidia-modprobe -u -c 0; start a container with its "
		       "GPUs");
	} else {
		judge(exam, FINE, "it supports CUDA %d.%d", version / 1000, version % 1000 / 10);
	}
}

static void check_shm(struct examination *exam)
{
	struct statvfs own = { 0 };
	if (!exam->status && statvfs(SHM_FOLDER, &own) < 0) {
		judge(exam, FAILED, "%s", strerror(errno));
		advise("as root, mkdir " SHM_FOLDER " && mount -t tmpfs tmpfs " SHM_FOLDER);
		return;
	}
	double size =
		exam->status ? number_at(exam->status, "shm_total") : (double)(own.f_blocks * own.f_frsize);
	double left =
		exam->status ? number_at(exam->status, "shm_free") : (double)(own.f_bavail * own.f_frsize);
	if (!size) {
		judge(exam, FINE, "it has no limit");
		return;
	}
	enum verdict verdict = left < LEAST_SHM                          ? FAILED
			       : size < AMPLE_MEMORY || left < size / 10 ? WARNING
									 : FINE;
	judge(exam, verdict, "%s of %s is free%s", bytes_text(left).text, bytes_text(size).text,
	      verdict == FINE ? "" : ", and every region has to fit in it");
	if (verdict != FINE) {
		double gib = fmax(ceil(2 * size / (1024 * MIB)), 8);
		advise("as root, mount -o remount,size=%.0fG " SHM_FOLDER
		       ", and put that in /etc/fstab; start a "
		       "container with --shm-size=%.0fg",
		       gib, gib);
	}
}

/* Whether the driver counts pinned pages against the limit varies, so a low one is only a warning. */
static void check_memlock(struct examination *exam)
{
	struct rlimit own;
	getrlimit(RLIMIT_MEMLOCK, &own);
	const json_t *told = json_object_get(exam->status, "memlock_limit");
	const char *whose = exam->status ? "the daemon" : "a daemon started from this shell";
	double limit = exam->status ? json_number_value(told) : (double)own.rlim_cur;
	if (exam->status ? json_is_null(told) : own.rlim_cur == RLIM_INFINITY) {
		judge(exam, FINE, "%s may lock any amount of memory", whose);
	} else if (runs_on(exam, "cpu")) {
		judge(exam, FINE, "the limit is %s, and the CPU back end locks nothing",
		      bytes_text(limit).text);
	} else if (limit >= fmax(AMPLE_MEMORY, 2 * number_at(exam->status, "region_bytes"))) {
		judge(exam, FINE, "%s may lock %s", whose, bytes_text(limit).text);
	} else {
		judge(exam, WARNING, "%s may lock only %s, so pinning regions may fail", whose,
		      bytes_text(limit).text);
		advise("LimitMEMLOCK=infinity in its unit, as gpujob.service has; by hand, ulimit -l "
		       "unlimited; start a container with --ulimit memlock=-1");
	}
}

static int run(const struct call *call)
{
	static const struct {
		const char *subject;
		void (*run)(struct examination *exam);
	} checks[] = {
		{ "socket", check_socket }, { "daemon", check_daemon }, { "device", check_devices },
		{ "driver", check_driver }, { SHM_FOLDER, check_shm },  { "memlock", check_memlock },
	};
	struct examination exam = { .socket = gpujob_socket_path(call->socket) };
	query(exam.socket, "status", &exam.status, &exam.error);
	for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
		exam.subject = checks[i].subject;
		checks[i].run(&exam);
	}
	json_decref(exam.status);
	return exam.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "check the set-up, and say how to fix it",
	.details =
		"Checks the socket's permissions, the daemon and its devices, the NVIDIA driver, the size of "
		"/dev/shm and the limit on locked memory, and says how to fix what is wrong. It changes "
		"nothing. The exit status is 1 if a check fails, and 0 if there are only warnings.",
	.run = run,
};
