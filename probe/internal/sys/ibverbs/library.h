// libibverbs and libhns are opened at run time, so that the binary starts on a host without them.
// Each fe_NAME calls ibv_NAME. The data path needs none of this: it goes through the context's own table.
#ifndef FABRIC_EXPORTER_IBVERBS_H
#define FABRIC_EXPORTER_IBVERBS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

// X(result, name, symbol version, parameters, arguments). Most names also have a 1.0 twin with other structs.
#define FE_CALLS(X)                                                                                                \
	X(struct ibv_device **, get_device_list, "IBVERBS_1.1", (int *n), (n))                                     \
	X(struct ibv_context *, open_device, "IBVERBS_1.1", (struct ibv_device *d), (d))                           \
	X(int, close_device, "IBVERBS_1.1", (struct ibv_context *c), (c))                                          \
	X(int, query_device, "IBVERBS_1.1", (struct ibv_context *c, struct ibv_device_attr *a), (c, a))            \
	X(int, query_port, "IBVERBS_1.1", (struct ibv_context *c, uint8_t p, struct ibv_port_attr *a), (c, p, a))  \
	X(int, query_gid, "IBVERBS_1.1", (struct ibv_context *c, uint8_t p, int i, union ibv_gid *g), (c, p, i, g)) \
	X(int, query_pkey, "IBVERBS_1.1", (struct ibv_context *c, uint8_t p, int i, __be16 *k), (c, p, i, k))      \
	X(int, get_async_event, "IBVERBS_1.1", (struct ibv_context *c, struct ibv_async_event *e), (c, e))         \
	X(struct ibv_pd *, alloc_pd, "IBVERBS_1.1", (struct ibv_context *c), (c))                                  \
	X(int, dealloc_pd, "IBVERBS_1.1", (struct ibv_pd *p), (p))                                                 \
	X(struct ibv_mr *, reg_mr, "IBVERBS_1.1", (struct ibv_pd *p, void *a, size_t n, int f), (p, a, n, f))      \
	X(int, dereg_mr, "IBVERBS_1.1", (struct ibv_mr *m), (m))                                                   \
	X(struct ibv_comp_channel *, create_comp_channel, "IBVERBS_1.0", (struct ibv_context *c), (c))             \
	X(int, destroy_comp_channel, "IBVERBS_1.0", (struct ibv_comp_channel *c), (c))                             \
	X(struct ibv_cq *, create_cq, "IBVERBS_1.1",                                                               \
	  (struct ibv_context *c, int n, void *x, struct ibv_comp_channel *h, int v), (c, n, x, h, v))             \
	X(int, destroy_cq, "IBVERBS_1.1", (struct ibv_cq *c), (c))                                                 \
	X(int, get_cq_event, "IBVERBS_1.1", (struct ibv_comp_channel *h, struct ibv_cq **c, void **x), (h, c, x))  \
	X(struct ibv_srq *, create_srq, "IBVERBS_1.1", (struct ibv_pd *p, struct ibv_srq_init_attr *a), (p, a))    \
	X(int, destroy_srq, "IBVERBS_1.1", (struct ibv_srq *s), (s))                                               \
	X(struct ibv_qp *, create_qp, "IBVERBS_1.1", (struct ibv_pd *p, struct ibv_qp_init_attr *a), (p, a))       \
	X(int, modify_qp, "IBVERBS_1.1", (struct ibv_qp *q, struct ibv_qp_attr *a, int m), (q, a, m))              \
	X(int, query_qp, "IBVERBS_1.1",                                                                            \
	  (struct ibv_qp *q, struct ibv_qp_attr *a, int m, struct ibv_qp_init_attr *i), (q, a, m, i))              \
	X(int, destroy_qp, "IBVERBS_1.1", (struct ibv_qp *q), (q))                                                 \
	X(struct ibv_ah *, create_ah, "IBVERBS_1.1", (struct ibv_pd *p, struct ibv_ah_attr *a), (p, a))            \
	X(int, destroy_ah, "IBVERBS_1.1", (struct ibv_ah *a), (a))                                                 \
	X(int, attach_mcast, "IBVERBS_1.1", (struct ibv_qp *q, const union ibv_gid *g, uint16_t l), (q, g, l))     \
	X(int, detach_mcast, "IBVERBS_1.1", (struct ibv_qp *q, const union ibv_gid *g, uint16_t l), (q, g, l))

#define FE_DECLARE(result, name, version, parameters, arguments) result fe_##name parameters;
FE_CALLS(FE_DECLARE)

// These return NULL, or what the dynamic loader said.
const char *fe_load(void);
const char *fe_load_hns(void);

// fe_sysfs_path returns where the library looks for the kernel's devices, or NULL if it does not say.
const char *fe_sysfs_path(void);

void fe_free_device_list(struct ibv_device **list);
void fe_ack_async_event(struct ibv_async_event *event);

// fe_take_cq_event reads and acknowledges one event from a non-blocking channel. It returns 0 or an errno.
int fe_take_cq_event(struct ibv_comp_channel *channel);

// fe_query_gid_ex returns 0 or an errno: ENODATA for an empty slot, ENOSYS before rdma-core 32.
int fe_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry);
bool fe_has_query_gid_ex(void);

// fe_register may have PCIe relaxed ordering in access from rdma-core 28 on, which fe_has_relaxed_mr tells.
bool fe_has_relaxed_mr(void);
struct ibv_mr *fe_register(struct ibv_pd *pd, uint64_t addr, size_t length, int access);
// fe_register_dmabuf fails with ENOSYS before rdma-core 34.
struct ibv_mr *fe_register_dmabuf(struct ibv_pd *pd, int fd, uint64_t addr, size_t length, int access);

// fe_query_clock leaves both at 0 where completions carry no timestamps.
void fe_query_clock(struct ibv_context *context, uint64_t *khz, uint64_t *mask);

// What fe_hns_algorithms returns when it has no set of algorithm bits to give.
enum { FE_HNS_NO_LIBRARY = -1, FE_HNS_OTHER_VENDOR = -2 };
int fe_hns_algorithms(struct ibv_context *context);
struct ibv_qp *fe_hns_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, uint8_t algorithm);

#endif
