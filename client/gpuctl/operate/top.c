/* gpuctl top. It only ever asks for the status, so it is no client itself and outlasts a restart. */
#include "client/gpuctl/command.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/operate/overview.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"
#include "proto/minmax.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { OPTION_INTERVAL, OPTION_SORT };
static const struct command_option options[] = {
	[OPTION_INTERVAL] = { "interval", "SECONDS", "between updates (default: 1)", .letter = 'n' },
	[OPTION_SORT] = { "sort", ORDER_CHOICES,
			  "the order of the clients (default: trouble, which puts those with errors or "
			  "refused submissions first)" },
	{ 0 },
};

/* The second screen, without a cursor or wrapped lines; and back. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

/* The lines that the clients keep however much there is to say about the devices. */
enum { LEAST_CLIENT_LINES = 7 };

struct view {
	int order;
	int first, page; /* of the clients on the screen */
};

/* What the overview prints, kept so that it can be cut to the screen. */
struct page {
	char *text;
	size_t size;
	int lines;
	FILE *terminal;
};

static void page_begin(struct page *page)
{
	*page = (struct page){ .terminal = stdout };
	stdout = must(open_memstream(&page->text, &page->size));
}

static void page_end(struct page *page)
{
	fclose(stdout);
	stdout = page->terminal;
	for (size_t i = 0; i < page->size; i++)
		page->lines += page->text[i] == '\n';
}

/* Each line is cleared just before it is written, as clearing the whole screen would flicker. */
static void page_show(const struct page *page, int first, int count)
{
	const char *line = page->text;
	for (int i = 0; i < MIN(first + count, page->lines); i++) {
		int length = (int)strcspn(line, "\n") + 1;
		if (i >= first)
			printf("\033[K%.*s", length, line);
		line += length;
	}
}

static void print_keys(const struct view *view, int client_count, int row)
{
	const char *order = ORDER_CHOICES;
	for (int i = 0; i < view->order; i++)
		order = strchr(order, '|') + 1;
	printf("\033[J\033[%d;1Hq quits   s sorts (by %.*s)", row, (int)strcspn(order, "|"), order);
	if (client_count > view->page)
		printf("   arrows scroll (%d to %d of %d)", view->first + 1, view->first + view->page,
		       client_count);
}

static void draw(const char *socket, struct view *view)
{
	gpujob_error err;
	json_t *status = NULL;
	struct page head, table;
	int rc = query(socket, "status", &status, &err);
	const json_t *clients = json_object_get(status, "clients");
	page_begin(&head);
	if (rc < 0)
		print_wrapped(stdout, 0, err.message);
	else
		overview_print_daemon(status);
	page_end(&head);
	page_begin(&table);
	if (rc == 0)
		overview_print_clients(clients, (enum order)view->order);
	page_end(&table);

	struct winsize size = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	int room = (size.ws_row ? size.ws_row : 24) - 1, count = (int)json_array_size(clients);
	int head_lines = MIN(head.lines, MAX(room - MIN(table.lines, LEAST_CLIENT_LINES), 1));
	view->page = MAX(room - head_lines - (table.lines - count), 1);
	view->first = MAX(MIN(view->first, count - view->page), 0);
	printf("\033[H");
	page_show(&head, 0, head_lines);
	page_show(&table, 0, 1);
	page_show(&table, 1 + view->first, MIN(view->page, count));
	page_show(&table, 1 + count, 1);
	print_keys(view, count, room + 1);
	fflush(stdout);
	free(head.text);
	free(table.text);
	json_decref(status);
}

/* Returns false to quit. An arrow or a page key is known by one letter of its escape sequence. */
static bool read_keys(struct view *view)
{
	char keys[64];
	ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
	for (ssize_t i = 0; i < count; i++) {
		char key = keys[i];
		if (key == 'q')
			return false;
		if (key == 's')
			*view = (struct view){ .order = (view->order + 1) % ORDER_COUNT, .page = view->page };
		view->first += (key == 'B' || key == 'j') - (key == 'A' || key == 'k');
		view->first += view->page * ((key == '6' || key == ' ') - (key == '5'));
	}
	return count > 0;
}

static void wake(int number)
{
}

static int run(const struct call *call)
{
	double seconds = 1;
	struct view view = { .order = ORDER_TROUBLE };
	if (call_real(call, OPTION_INTERVAL, 0.05, 3600, &seconds) ||
	    call_choice(call, OPTION_SORT, &view.order))
		return EXIT_USAGE;
	struct termios usual;
	if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &usual) < 0)
		return usage_error(call->command,
				   "top needs a terminal; for a file or a pipe use 'gpuctl status'");

	struct termios keywise = usual;
	keywise.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keywise.c_cc[VMIN] = 1;
	keywise.c_cc[VSUSP] = keywise.c_cc[VQUIT] =
		_POSIX_VDISABLE; /* they would leave the screen as it is */
	interrupt_catch();
	sigaction(SIGWINCH, &(struct sigaction){ .sa_handler = wake, .sa_flags = SA_RESTART }, NULL);
	static char frame[1 << 16];
	setvbuf(stdout, frame, _IOFBF, sizeof frame);
	tcsetattr(STDIN_FILENO, TCSANOW, &keywise);
	printf(ENTER_SCREEN);

	struct pollfd keyboard = { .fd = STDIN_FILENO, .events = POLLIN };
	do
		draw(call->socket, &view);
	while (!interrupt_check(NULL) &&
	       (poll(&keyboard, 1, (int)(seconds * 1000)) <= 0 || read_keys(&view)) &&
	       !interrupt_check(NULL));

	printf(LEAVE_SCREEN);
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual);
	return interrupt_check(NULL) ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command top_command = {
	.name = "top",
	.summary = "watch the devices and clients",
	.details = "Shows the status on a full screen and keeps it current, also across a restart of the "
		   "daemon. The arrow and page keys scroll the clients, s changes their order, and q quits.",
	.options = options,
	.run = run,
};
