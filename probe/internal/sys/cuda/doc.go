// Package cuda allocates GPU memory through NVIDIA's driver library, which it opens at run time.
// Nothing is freed: the process that uses it must end with its test.
package cuda
