package device

// Events counts a port's asynchronous events, which tell of a flap however short it was.
type Events struct {
	Down, Up uint64
	// Readdressed counts changes of the LID, the GID table and the partition table.
	Readdressed uint64
}
