// A caller on the stand-in device that hears nothing, and says all that it would have said anyway.
// It prints its QP's number, and then reads the responder's, the token, and the responder's address.
#include <arpa/inet.h>
#include <endian.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NEED(what) do { if (!(what)) { perror(#what); exit(1); } } while (0)

static _Alignas(4096) union {
	struct {
		uint64_t token, count;
		uint32_t serial;
		uint16_t window;
		uint8_t step, challenge;
	} control;
	char data[4096];
} message;

static void post(struct ibv_qp *qp, struct ibv_mr *mr, uint32_t length, uint32_t number)
{
	struct ibv_sge sge = {(uintptr_t)&message, length, mr->lkey};
	struct ibv_send_wr *bad, wr = {.sg_list = &sge, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED, .imm_data = htonl(number),
				       .opcode = length == sizeof message ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND};
	NEED(!ibv_post_send(qp, &wr, &bad));
	struct ibv_wc wc;
	do
		usleep(500);
	while (!ibv_poll_cq(qp->send_cq, 1, &wc));
}

int main(void)
{
	alarm(120);
	struct ibv_device **devices = ibv_get_device_list(NULL);
	NEED(devices && devices[0]);
	struct ibv_context *context = ibv_open_device(devices[0]);
	NEED(context);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, NULL, 0);
	NEED(pd && cq);
	struct ibv_mr *mr = ibv_reg_mr(pd, &message, sizeof message, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_UC});
	NEED(mr && qp);
	printf("%u\n", qp->qp_num);
	fflush(stdout);

	uint64_t token;
	char address[64];
	struct ibv_qp_attr to = {.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_4096,
				 .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = 3, .hop_limit = 64}}};
	NEED(scanf("%u %" SCNu64 " %63s", &to.dest_qp_num, &token, address) == 3 && inet_pton(AF_INET6, address, &to.ah_attr.grh.dgid));
	NEED(!ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	to.qp_state = IBV_QPS_RTR;
	NEED(!ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN));
	to.qp_state = IBV_QPS_RTS;
	NEED(!ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_SQ_PSN));

	message.control.token = htole64(token);
	for (uint32_t i = 0; i < 300; i++) {
		message.control.serial = htole32(1 + i / 30);
		message.control.challenge = i % 2; // with a guess of 0
		for (int step = 1; step >= 0; step--) { // its own SYNC, and the ACK of the responder's
			message.control.step = step;
			post(qp, mr, sizeof message.control, 0);
		}
		post(qp, mr, sizeof message, i);
	}
	return 0;
}
