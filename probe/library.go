package probe

// Library is a shared library that probes open at first use.
type Library string

// The libraries.
const (
	LibIBVerbs Library = "libibverbs"
	LibHNS     Library = "libhns"
	LibFabric  Library = "libfabric"
	LibCUDA    Library = "libcuda"
)

// Load opens the library as a probe would, and calls nothing in it. In a build without cgo the
// error is [errors.ErrUnsupported].
func (l Library) Load() error { return loadLibrary(l) }

// VerbsDevices names the devices that libibverbs has a provider for. It opens none, and loads no kernel module.
func VerbsDevices() []string { return verbsDevices() }
