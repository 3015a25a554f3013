//go:build cgo

#define _GNU_SOURCE
#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#define FE_DEFINE(result, name, version, parameters, arguments) \
	static result(*real_##name) parameters;                 \
	result fe_##name parameters { return real_##name arguments; }
FE_CALLS(FE_DEFINE)

static const char *(*real_get_sysfs_path)(void);
static void (*real_free_device_list)(struct ibv_device **);
static void (*real_ack_async_event)(struct ibv_async_event *);
static void (*real_ack_cq_events)(struct ibv_cq *, unsigned int);
static int (*real_query_gid_ex)(struct ibv_context *, uint32_t, uint32_t, struct ibv_gid_entry *, uint32_t, size_t);
static struct ibv_mr *(*real_reg_mr_iova2)(struct ibv_pd *, void *, size_t, uint64_t, unsigned int);
static struct ibv_mr *(*real_reg_dmabuf_mr)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int);

// dlerror's text belongs to its thread, which a goroutine does not keep.
static const char *keep_error(char *text, size_t size)
{
	const char *said = dlerror();
	snprintf(text, size, "%s", said ? said : "unknown error");
	return text;
}

const char *fe_load(void)
{
	static char error[512];
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);
	if (!library)
		return keep_error(error, sizeof error);
#define FE_BIND(result, name, version, parameters, arguments)        \
	if (!(real_##name = dlvsym(library, "ibv_" #name, version))) \
		return keep_error(error, sizeof error);
	FE_CALLS(FE_BIND)
	FE_BIND(, free_device_list, "IBVERBS_1.1", , )
	FE_BIND(, ack_async_event, "IBVERBS_1.1", , )
	FE_BIND(, ack_cq_events, "IBVERBS_1.1", , )
	real_query_gid_ex = dlvsym(library, "_ibv_query_gid_ex", "IBVERBS_1.11");
	real_reg_mr_iova2 = dlvsym(library, "ibv_reg_mr_iova2", "IBVERBS_1.8");
	real_reg_dmabuf_mr = dlvsym(library, "ibv_reg_dmabuf_mr", "IBVERBS_1.12");
	real_get_sysfs_path = dlvsym(library, "ibv_get_sysfs_path", "IBVERBS_1.0");
	return NULL;
}

const char *fe_sysfs_path(void) { return real_get_sysfs_path ? real_get_sysfs_path() : NULL; }

void fe_free_device_list(struct ibv_device **list) { real_free_device_list(list); }

void fe_ack_async_event(struct ibv_async_event *event) { real_ack_async_event(event); }

int fe_take_cq_event(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *unused;
	if (real_get_cq_event(channel, &cq, &unused))
		return errno ? errno : EIO;
	real_ack_cq_events(cq, 1);
	return 0;
}

bool fe_has_query_gid_ex(void) { return real_query_gid_ex; }

int fe_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry)
{
	return real_query_gid_ex ? real_query_gid_ex(context, port, index, entry, 0, sizeof *entry) : ENOSYS;
}

bool fe_has_relaxed_mr(void) { return real_reg_mr_iova2; }

// The library drops the flag for a kernel that does not know it, and so does the kernel for an adapter.
struct ibv_mr *fe_register(struct ibv_pd *pd, uint64_t addr, size_t length, int access)
{
	void *start = (void *)(uintptr_t)addr;
	return access & IBV_ACCESS_RELAXED_ORDERING ? real_reg_mr_iova2(pd, start, length, addr, access) : fe_reg_mr(pd, start, length, access);
}

struct ibv_mr *fe_register_dmabuf(struct ibv_pd *pd, int fd, uint64_t addr, size_t length, int access)
{
	errno = ENOSYS;
	return real_reg_dmabuf_mr ? real_reg_dmabuf_mr(pd, 0, length, addr, fd, access) : NULL;
}

void fe_query_clock(struct ibv_context *context, uint64_t *khz, uint64_t *mask)
{
	// ibv_query_device_ex would link against the library.
	struct verbs_context *extended = verbs_get_ctx_op(context, query_device_ex);
	struct ibv_device_attr_ex attr = {0};
	if (extended && !extended->query_device_ex(context, NULL, &attr, sizeof attr) && attr.hca_core_clock &&
	    attr.completion_timestamp_mask) {
		*khz = attr.hca_core_clock;
		*mask = attr.completion_timestamp_mask;
	}
}

// The layouts of infiniband/hnsdv.h, which rdma-core has only since version 51.
struct hns_context {
	uint64_t comp_mask, flags;
	uint8_t congest_type, reserved[7];
};

struct hns_qp_attr {
	uint64_t comp_mask;
	uint32_t create_flags;
	uint8_t congest_type, reserved[3];
};

enum { HNS_CONTEXT_HAS_CONGEST_TYPE = 1, HNS_QP_HAS_CONGEST_TYPE = 2 };

static bool (*hns_is_supported)(struct ibv_device *);
static int (*hns_query_device)(struct ibv_context *, struct hns_context *);
static struct ibv_qp *(*hns_create_qp)(struct ibv_context *, struct ibv_qp_init_attr_ex *, struct hns_qp_attr *);

static char hns_error[512];

static void load_hns(void)
{
	void *library = dlopen("libhns.so.1", RTLD_NOW);
	if (!library ||
	    !(hns_is_supported = dlvsym(library, "hnsdv_is_supported", "HNS_1.0")) ||
	    !(hns_query_device = dlvsym(library, "hnsdv_query_device", "HNS_1.0")) ||
	    !(hns_create_qp = dlvsym(library, "hnsdv_create_qp", "HNS_1.0")))
		keep_error(hns_error, sizeof hns_error);
}

const char *fe_load_hns(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load_hns);
	return hns_error[0] ? hns_error : NULL;
}

int fe_hns_algorithms(struct ibv_context *context)
{
	if (fe_load_hns())
		return FE_HNS_NO_LIBRARY;
	struct hns_context attr = {.comp_mask = HNS_CONTEXT_HAS_CONGEST_TYPE};
	if (!hns_is_supported(context->device) || hns_query_device(context, &attr))
		return FE_HNS_OTHER_VENDOR;
	return attr.comp_mask & HNS_CONTEXT_HAS_CONGEST_TYPE ? attr.congest_type : 0;
}

struct ibv_qp *fe_hns_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, uint8_t algorithm)
{
	struct ibv_qp_init_attr_ex extended = {
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct hns_qp_attr hns = {.comp_mask = HNS_QP_HAS_CONGEST_TYPE, .congest_type = algorithm};
	struct ibv_qp *qp = hns_create_qp(pd->context, &extended, &hns);
	attr->cap = extended.cap;
	return qp;
}
