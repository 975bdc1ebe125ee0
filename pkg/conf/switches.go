package conf

// Switch is a setting that is flipped in the state, and not in a file.
type Switch string

// An administrator's switches, and then those that the leader's clock flips.
const (
	HostClosed    Switch = "host closed"
	QueueInactive Switch = "queue inactive"
	QueueClosed   Switch = "queue closed"

	HostOutsideWindow  Switch = "host outside its window"
	QueueOutsideWindow Switch = "queue outside a window"
	QueuePaused        Switch = "queue outside its run window"
)
