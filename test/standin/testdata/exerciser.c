/*
 * Makes verbs calls for the tests: a line "command key=value ..." in, a JSON object out. It links
 * to the real libibverbs, so it starts on the stand-in only if the symbol versions are the real ones.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { BYTES = 1 << 17, QKEY = 7, PSN = 0xfffffe };

static char line[1024];
static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_cq_ex *cq;
static struct ibv_srq *srq;
static struct ibv_qp *qp;
static struct ibv_ah *ah;
static unsigned char *buffer;
static bool stamps;

/* The last value given for a key wins. */
static const char *text(const char *key)
{
	char pattern[32];
	const char *found = NULL;
	int n = sprintf(pattern, " %s=", key);
	for (const char *at = line; (at = strstr(at, pattern)); at += n)
		found = at + n;
	return found;
}

static long long arg(const char *key, long long otherwise) { return text(key) ? strtoll(text(key), NULL, 0) : otherwise; }
static void say(const char *key, long long value) { printf("\"%s\":%lld,", key, value); }
static int made(const void *object) { return object ? 0 : errno; }
static struct ibv_cq *plain_cq(void) { return ibv_cq_ex_to_cq(cq); }

static long long now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static bool readable(int fd) { return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, arg("ms", 60000)) == 1; }

static int do_open(void)
{
	int n;
	struct ibv_device **list = ibv_get_device_list(&n);
	if (!list || !n)
		return list ? ENODEV : errno;
	printf("\"Text\":\"%s\",", list[0]->ibdev_path);
	say("Value", list[0]->transport_type);
	context = ibv_open_device(list[0]);
	ibv_free_device_list(list);
	if (!context || !(pd = ibv_alloc_pd(context)) || (arg("channel", 0) && !(channel = ibv_create_comp_channel(context))))
		return errno;
	if (channel)
		fcntl(channel->fd, F_SETFL, O_NONBLOCK);
	stamps = arg("stamps", 0);
	struct ibv_cq_init_attr_ex attr = {.cqe = arg("cqe", 1024), .channel = channel,
		.wc_flags = IBV_WC_STANDARD_FLAGS | (stamps ? IBV_WC_EX_WITH_COMPLETION_TIMESTAMP : 0)};
	cq = text("plain") ? (void *)ibv_create_cq(context, attr.cqe, NULL, channel, 0) : ibv_create_cq_ex(context, &attr);
	if (!cq || (arg("srq", 0) && !(srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {64, 1, 0}}))))
		return errno;
	buffer = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memset(buffer, arg("fill", 0), BYTES);
	if (!(mr = ibv_reg_mr(pd, buffer, BYTES, arg("mr_access", 15))))
		return errno;
	say("Addr", (long long)buffer);
	say("Key", mr->rkey);
	return 0;
}

static int do_qp(void)
{
	struct ibv_qp_init_attr_ex attr = {.send_cq = plain_cq(), .recv_cq = plain_cq(), .srq = srq, .qp_type = arg("type", 2),
		.cap = {arg("depth", 256), 512, 2, 1, arg("inline", 32)}, .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
	if (text("congestion")) {
		void *hns = dlopen("libhns.so.1", RTLD_NOW);
		struct ibv_qp *(*create)(void *, void *, void *) = hns ? dlvsym(hns, "hnsdv_create_qp", "HNS_1.0") : NULL;
		if (!create)
			return ENOENT;
		qp = create(context, &attr, &(struct { uint64_t mask; uint32_t flags; uint8_t type; }){2, 0, arg("congestion", 0)});
	} else {
		qp = ibv_create_qp_ex(context, &attr);
	}
	if (qp)
		say("QP", qp->qp_num);
	return made(qp);
}

static struct ibv_ah_attr path(void)
{
	struct ibv_ah_attr attr = {.port_num = 1, .dlid = arg("dlid", 0), .sl = arg("sl", 0), .is_global = arg("global", 0),
		.static_rate = arg("rate", 0),
		.grh = {.sgid_index = arg("sgid", 0), .hop_limit = arg("hops", 64), .traffic_class = arg("class", 0), .flow_label = arg("label", 0)}};
	char gid[64];
	if (text("dgid") && sscanf(text("dgid"), "%63s", gid) == 1)
		inet_pton(AF_INET6, gid, attr.grh.dgid.raw);
	return attr;
}

static int change(int state)
{
	bool rc = qp->qp_type == IBV_QPT_RC, ud = qp->qp_type == IBV_QPT_UD;
	int masks[IBV_QPS_ERR + 1] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS),
		[IBV_QPS_RTR] = (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
				(rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0),
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0),
	};
	struct ibv_qp_attr attr = {.qp_state = state, .port_num = 1, .pkey_index = arg("pkey", 0), .qkey = QKEY,
		.qp_access_flags = arg("qp_access", 14), .ah_attr = path(), .path_mtu = arg("mtu", IBV_MTU_1024),
		.dest_qp_num = arg("dest", 0), .rq_psn = PSN, .sq_psn = arg("psn", PSN), .min_rnr_timer = 12,
		.max_dest_rd_atomic = arg("dest_reads", 16), .max_rd_atomic = arg("reads", 16), .timeout = arg("timeout", 8),
		.retry_cnt = 2, .rnr_retry = arg("rnr", 1)};
	return ibv_modify_qp(qp, &attr, (IBV_QP_STATE | masks[state]) ^ arg("toggle", 0));
}

static int do_modify(void) { return change(arg("state", 0)); }
static int do_ah(void) { struct ibv_ah_attr attr = path(); return made(ah = ibv_create_ah(pd, &attr)); }
static int do_attach(void) { struct ibv_ah_attr attr = path(); return ibv_attach_mcast(qp, &attr.grh.dgid, attr.dlid); }
static int do_arm(void) { return ibv_req_notify_cq(plain_cq(), 0); }

static int do_connect(void)
{
	int error = 0;
	for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS && !error; state++)
		error = change(state);
	return error || qp->qp_type != IBV_QPT_UD ? error : do_ah();
}

static int do_recv(void)
{
	struct ibv_sge sge = {(uintptr_t)buffer, arg("len", 8192), mr->lkey};
	int error = 0;
	for (int i = 0; i < arg("n", 1) && !error; i++) {
		struct ibv_recv_wr wr = {.wr_id = 1000 + i, .sg_list = &sge, .num_sge = 1}, *bad;
		error = srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad);
	}
	return error;
}

static int do_post(void)
{
	static struct ibv_send_wr list[256], *bad;
	unsigned length = arg("len", 8), split = arg("split", 0);
	struct ibv_sge sge[] = {{(uintptr_t)buffer, length - split, arg("lkey", mr->lkey)}, {(uintptr_t)buffer + length - split, split, mr->lkey}};
	for (int i = 0, n = arg("n", 1); i < n; i++) {
		struct ibv_send_wr *wr = &list[i];
		*wr = (struct ibv_send_wr){.wr_id = i, .next = i + 1 < n ? wr + 1 : NULL, .sg_list = sge, .num_sge = split ? 2 : 1,
			.opcode = arg("op", IBV_WR_SEND), .send_flags = arg("flags", IBV_SEND_SIGNALED), .imm_data = arg("imm", 0) + i};
		if (qp->qp_type == IBV_QPT_UD)
			wr->wr.ud = (typeof(wr->wr.ud)){ah, arg("dest", 0), arg("qkey", QKEY)};
		else if (wr->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP)
			wr->wr.atomic = (typeof(wr->wr.atomic)){arg("addr", 0), arg("operand", 0), arg("swap", 0), arg("rkey", 0)};
		else
			wr->wr.rdma = (typeof(wr->wr.rdma)){arg("addr", 0), arg("rkey", 0)};
	}
	return ibv_post_send(qp, list, &bad);
}

static int trap_signal;
static void on_fault(int unused) { (void)unused, raise(trap_signal); }

/* Posts from unreadable memory, so that a signal strikes in mid-copy, while the peer's queue is locked. */
static int do_trap(void)
{
	trap_signal = arg("signal", 0);
	signal(SIGSEGV, on_fault);
	mprotect(buffer, BYTES, PROT_NONE);
	return do_post();
}

static _Atomic long long unpolled;

static void *post_rounds(void *unused)
{
	for (long long round = arg("rounds", 0), n = arg("n", 1); round--;) {
		while (unpolled > 128)
			usleep(10);
		unpolled += n;
		if (do_post())
			abort();
	}
	return unused;
}

/* One thread posts while this one polls. Every completion must come, in order. */
static int do_threads(void)
{
	pthread_t poster;
	pthread_create(&poster, NULL, post_rounds, NULL);
	long long n = arg("n", 1), total = n * arg("rounds", 0), deadline = now() + 60000000000;
	for (long long seen = 0; seen < total;) {
		struct ibv_wc wc;
		int got = ibv_poll_cq(plain_cq(), 1, &wc);
		if (got < 0 || (got && (wc.status || (long long)wc.wr_id != seen % n)) || now() > deadline)
			return EPROTO;
		seen += got;
		unpolled -= got;
	}
	return pthread_join(poster, NULL);
}

static int do_poll(void)
{
	long long deadline = now() + arg("ms", 60000) * 1000000;
	int error;
	while ((error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0})) == ENOENT && now() < deadline)
		usleep(100);
	if (error)
		return error;
	say("ID", cq->wr_id);
	say("Status", cq->status);
	say("Opcode", ibv_wc_read_opcode(cq));
	say("Length", ibv_wc_read_byte_len(cq));
	say("Imm", ibv_wc_read_imm_data(cq));
	say("QP", ibv_wc_read_src_qp(cq));
	say("Flags", ibv_wc_read_wc_flags(cq));
	say("Stamp", stamps ? ibv_wc_read_completion_ts(cq) : 0);
	ibv_end_poll(cq);
	return 0;
}

static int do_event(void)
{
	struct ibv_cq *which;
	void *unused;
	if (!readable(channel->fd))
		return ETIMEDOUT;
	if (ibv_get_cq_event(channel, &which, &unused))
		return errno;
	ibv_ack_cq_events(which, arg("ack", 1));
	return which == plain_cq() ? 0 : EBADF;
}

static int do_async(void)
{
	struct ibv_async_event event;
	if (!readable(context->async_fd))
		return ETIMEDOUT;
	if (ibv_get_async_event(context, &event))
		return errno;
	say("Value", event.event_type);
	ibv_ack_async_event(&event);
	return 0;
}

static int do_watch(void)
{
	for (long long deadline = now() + 60000000000; !__atomic_load_n(buffer, __ATOMIC_ACQUIRE); usleep(50))
		if (now() > deadline)
			return ETIMEDOUT;
	return 0;
}

static int do_peek(void)
{
	printf("\"Text\":\"");
	for (long long at = arg("at", 0), end = at + arg("len", 8); at < end; at++)
		printf("%02x", buffer[at]);
	printf("\",");
	return 0;
}

static int do_port(void)
{
	struct ibv_port_attr attr;
	struct ibv_gid_entry entries[256];
	int error = ibv_query_port(context, 1, &attr);
	if (error)
		return error;
	printf("\"Text\":\"state %d lid %d mtu %d width %d speed %d grh %d slots %d gids", attr.state, attr.lid,
	       attr.active_mtu, attr.active_width, attr.active_speed, attr.flags, attr.gid_tbl_len);
	for (ssize_t i = 0, n = ibv_query_gid_table(context, entries, 256, 0); i < n; i++)
		printf(" %u:v%u", entries[i].gid_index, entries[i].gid_type);
	printf("\",");
	say("Value", ibv_query_gid_ex(context, 1, 0, entries, 0));
	return 0;
}

static int do_free(void)
{
	int error = 0;
	for (const char *what = text("what"); *what > ' ' && !error; what++)
		error = *what == 'a' ? ibv_destroy_ah(ah) : *what == 'q' ? ibv_destroy_qp(qp) : *what == 's' ? ibv_destroy_srq(srq) :
			*what == 'm' ? ibv_dereg_mr(mr) : *what == 'c' ? ibv_destroy_cq(plain_cq()) :
			*what == 'h' ? ibv_destroy_comp_channel(channel) : *what == 'p' ? ibv_dealloc_pd(pd) :
			ibv_close_device(context) ? errno : 0;
	return error;
}

int main(void)
{
#define COMMAND(name) {#name " ", do_##name}
	static const struct { const char *name; int (*run)(void); } commands[] = {
		COMMAND(open), COMMAND(qp), COMMAND(modify), COMMAND(connect), COMMAND(ah), COMMAND(attach), COMMAND(recv),
		COMMAND(post), COMMAND(trap), COMMAND(poll), COMMAND(arm), COMMAND(event), COMMAND(async), COMMAND(watch),
		COMMAND(peek), COMMAND(port), COMMAND(free), COMMAND(threads),
	};
	while (fgets(line, sizeof(line), stdin)) {
		int error = ENOSYS;
		printf("{");
		say("Began", now());
		for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
			if (!strncmp(line, commands[i].name, strlen(commands[i].name)))
				error = commands[i].run();
		printf("\"Ended\":%lld,\"Errno\":%d}\n", now(), error);
		fflush(stdout);
	}
	return 0;
}
