// Package ibverbs is libibverbs, opened at first use. It needs cgo.
//
// No object here is left to the garbage collector: a [Domain] owns what is made in it, and closes
// children first.
package ibverbs
