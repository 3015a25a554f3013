//go:build cgo

// The order of things at each end.
#include "engine.h"

static bool peer_reached(const struct engine *e, enum step step)
{
	for (const struct lane *l = e->lanes; l < e->lanes + e->lane_count; l++)
		if (l->peer_step < step)
			return false;
	return true;
}

// serve answers until the peer's sender has reached a step. A responder that hears nothing stops
// spinning, so that a dead initiator costs it no core for the rest of the lease.
static bool serve(struct engine *e, enum step until)
{
	while (!peer_reached(e, until)) {
		int n = pump(e);
		if (n < 0 || (!e->stream && !echo(e)) || !tidy(e) || (!n && !keep_waiting(e)))
			return false;
		if (n && loop_cancelled(e->loop))
			return fail(e, FAULT_SILENT, 0);
		if (!e->take_event && e->spins && e->spins % 256 == 0 && loop_now(e->loop) - e->heard > 500 * e->loop->ticks_per_ms)
			nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
	}
	return true;
}

bool engine_run(struct engine *e)
{
	if (e->initiator && e->reversed)
		return synchronise(e, STEP_WARM, NULL) && serve(e, STEP_DONE);
	if (e->initiator)
		return synchronise(e, STEP_WARM, NULL) && (e->stream ? measure_stream(e) : measure_latency(e)) &&
		       (!e->bidirectional || serve(e, STEP_DONE));
	if ((e->bidirectional || e->reversed) && !(serve(e, STEP_WARM) && synchronise(e, STEP_WARM, NULL) && measure_stream(e)))
		return false;
	return serve(e, STEP_DONE + 1); // until it is cancelled: the last ACK may be asked for again
}
