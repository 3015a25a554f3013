/* The harness's view of each call: counts, hangs, set errors, and a log of one JSON object a line. */
#include "standin.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

static int log_fd = -1;

static void open_log(void)
{
	const char *path = getenv("STANDIN_LOG");
	if (path)
		log_fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* Opened at load, so that it does not look like a leak, and works once descriptors run out. */
__attribute__((constructor)) static void on_load(void) { open_log(); }

void record(const char *kind, const struct object *object, const char *format, ...)
{
	char line[2048];
	int n = snprintf(line, sizeof(line), "{\"%s\":{\"PID\":%u,", kind, self->pid);
	if (object)
		n += snprintf(line + n, sizeof(line) - n, "\"ID\":%u,\"Device\":\"%s\",", object->id,
			      object->context->device->name);
	va_list args;
	va_start(args, format);
	n += vsnprintf(line + n, sizeof(line) - n, format, args);
	va_end(args);
	n += snprintf(line + n, sizeof(line) - n, "}}\n");
	if (write(log_fd, line, n) != n)
		fprintf(stderr, "stand-in device: cannot record %s", line);
}

__attribute__((cold, noinline)) int refuse(const char *call, int error, const char *why)
{
	/* A caller that spins on a full queue must not fill the disk. */
	static _Atomic u32 told;
	if (told++ < 100000)
		record("Refusal", NULL, "\"Call\":\"%s\",\"Errno\":%d,\"Why\":\"%s\"", call, error, why);
	return errno = error;
}

void *refuse_null(const char *call, int error, const char *why)
{
	refuse(call, error, why);
	return NULL;
}

/* Starts a call. It returns the call's error, also in errno. Calls that free things pass no context. */
__attribute__((noinline)) int gate(const char *name, struct ibv_context *context)
{
	for (struct call *call = host->calls; call < host->calls + MAX_CALLS; call++) {
		if (strcmp(call->name, name))
			continue;
		call->count++;
		if (LOAD(call->hang)) {
			call->hanging++;
			while (LOAD(call->hang))
				usleep(1000);
			call->hanging--;
		}
		int error = LOAD(call->error);
		if (error)
			return errno = error;
		break;
	}
	return context && removed(context_of(context)) ? errno = EIO : 0;
}

const char *gid_text(char out[static 48], const union ibv_gid *gid)
{
	return inet_ntop(AF_INET6, gid->raw, out, 48);
}

const char *path_json(char out[static 256], const struct ibv_ah_attr *path)
{
	char gid[48];
	snprintf(out, 256,
		 "{\"Port\":%u,\"DLID\":%u,\"ServiceLevel\":%u,\"StaticRate\":%u,\"Global\":%s,\"DGID\":\"%s\","
		 "\"GIDIndex\":%u,\"FlowLabel\":%u,\"HopLimit\":%u,\"TrafficClass\":%u}",
		 path->port_num, path->dlid, path->sl, path->static_rate, path->is_global ? "true" : "false",
		 gid_text(gid, &path->grh.dgid), path->grh.sgid_index, path->grh.flow_label, path->grh.hop_limit,
		 path->grh.traffic_class);
	return out;
}
