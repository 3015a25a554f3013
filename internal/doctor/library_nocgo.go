//go:build !cgo

package doctor

func loadLibrary(string) error { return errNoCgo }

func providedDevices() []string { return nil }
