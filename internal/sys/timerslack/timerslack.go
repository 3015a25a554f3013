//go:build cgo

package timerslack

/*
#cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
#include <sys/prctl.h>

// A thread takes its slack from the one that starts it, so this must run before Go's runtime does.
__attribute__((constructor)) static void widen_timer_slack(void)
{
	enum { KERNELS_DEFAULT = 50000, WIDER = 1000000 }; // nanoseconds
	if (prctl(PR_GET_TIMERSLACK) == KERNELS_DEFAULT)
		prctl(PR_SET_TIMERSLACK, WIDER);
}
*/
import "C"
