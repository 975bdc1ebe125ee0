package host

// Reboot is how a host stands in a staged reboot.
type Reboot struct {
	Stage   RebootStage `cbor:"1,keyasint,omitempty"`
	Reason  string      `cbor:"2,keyasint,omitempty"` // the administrator's
	Trouble string      `cbor:"3,keyasint,omitempty"` // why it failed
}

// RebootStage is a step of a staged reboot. A host that is in none has the empty stage.
type RebootStage string

// The stages.
const (
	Queued    RebootStage = "queued"
	Halted    RebootStage = "halted" // queued, behind a host that has failed
	Draining  RebootStage = "draining"
	Rebooting RebootStage = "rebooting"
	Failed    RebootStage = "failed"
)

// Closes reports whether a host in that stage takes no job.
func (s RebootStage) Closes() bool { return s == Draining || s == Rebooting || s == Failed }

// RebootFailure says that the reboot program failed.
type RebootFailure struct {
	Attempt int64  `cbor:"1,keyasint,omitempty"`
	Cause   string `cbor:"2,keyasint,omitempty"`
}

// GPUCount is how many a host has, how many of those work, and how many of those are in MIG mode.
type GPUCount struct {
	All     int `cbor:"1,keyasint,omitempty"`
	Working int `cbor:"2,keyasint,omitempty"`
	MIG     int `cbor:"3,keyasint,omitempty"`
}

// CountGPUs returns what a reboot must bring back.
func (inv *Inventory) CountGPUs() (n GPUCount) {
	for _, g := range inv.GPUs {
		if n.All++; g.Fault != "" {
			continue
		}
		if n.Working++; g.MIG {
			n.MIG++
		}
	}
	return n
}
