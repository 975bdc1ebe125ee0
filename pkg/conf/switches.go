package conf

// Switch is a setting that an administrator flips with badmin, not in a file.
type Switch string

// The switches.
const (
	HostClosed    Switch = "host closed"
	QueueInactive Switch = "queue inactive"
	QueueClosed   Switch = "queue closed"
)
