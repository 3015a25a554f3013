// The least that any program must do to send and answer as many packets as the daemon does: one thread and one Unix socket.
// Usage: echo OWN_SOCKET PARTNERS_SOCKET PINGS_A_SECOND SECONDS
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

static const long long second = 1000000000;

static long long now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * second + t.tv_nsec;
}

static struct sockaddr_un address(const char *path)
{
	struct sockaddr_un a = {.sun_family = AF_UNIX};
	snprintf(a.sun_path, sizeof a.sun_path, "%s", path);
	return a;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;
	struct sockaddr_un own = address(argv[1]), partner = address(argv[2]);
	struct pollfd socket_of = {socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0), POLLIN, 0};
	if (bind(socket_of.fd, (struct sockaddr *)&own, sizeof own))
		return perror("bind"), 1;
	const long long gap = second / atoi(argv[3]), end = now() + atoi(argv[4]) * second;
	for (long long next = now(); next < end;) {
		char packet[64] = {0};
		long long left = next - now();
		if (left <= 0) {
			next += gap;
		} else if (ppoll(&socket_of, 1, &(struct timespec){.tv_nsec = left}, NULL) <= 0 ||
			   recv(socket_of.fd, packet, sizeof packet, 0) <= 0 || packet[0]++) {
			continue; // nothing has come, or a reply
		}
		sendto(socket_of.fd, packet, sizeof packet, 0, (struct sockaddr *)&partner, sizeof partner); // it may not be there yet
	}
	return 0;
}
