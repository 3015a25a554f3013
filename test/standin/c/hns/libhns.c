/* A stand-in libhns.so.1. rdma-core has hnsdv.h only from v51, so the structs are spelt out here. */
#include "../hns.h"
#include <errno.h>
#include <stdbool.h>

struct hnsdv_context { uint64_t comp_mask, flags; uint8_t congest_type, reserved[7]; };
struct hnsdv_qp_init_attr { uint64_t comp_mask; uint32_t create_flags; uint8_t congest_type, reserved[3]; };

enum { CONTEXT_HAS_CONGESTION = 1, QP_HAS_CONGESTION = 2 };

bool hnsdv_is_supported(struct ibv_device *device) { return standin_hns_algorithms(device) >= 0; }

int hnsdv_query_device(struct ibv_context *context, struct hnsdv_context *out)
{
	if (!out)
		return EINVAL;
	int algorithms = standin_hns_algorithms(context->device);
	if (algorithms < 0)
		return EOPNOTSUPP;
	*out = (struct hnsdv_context){.comp_mask = CONTEXT_HAS_CONGESTION, .congest_type = algorithms};
	return 0;
}

struct ibv_qp *hnsdv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
			       struct hnsdv_qp_init_attr *hns)
{
	if (!context || !attr)
		return errno = EINVAL, NULL;
	int algorithms = standin_hns_algorithms(context->device);
	if (algorithms < 0)
		return errno = EOPNOTSUPP, NULL;
	if (!hns || !hns->comp_mask)
		return standin_create_hns_qp(context, attr, 0);
	uint8_t wanted = hns->congest_type;
	if (hns->comp_mask != QP_HAS_CONGESTION || __builtin_popcount(wanted) != 1 || wanted > 8)
		return errno = EINVAL, NULL;
	if (!(algorithms & wanted))
		return errno = EOPNOTSUPP, NULL;
	return standin_create_hns_qp(context, attr, wanted);
}
