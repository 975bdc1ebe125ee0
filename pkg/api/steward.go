package api

import (
	"fmt"

	"basalt/pkg/job"
)

// Stewardship is what basalt asks of a master, with another master's key. The answer is a
// Reply. A backup follows that as a stream, and one that is to be restored comes between two.
type Stewardship struct {
	Task   StewardTask `cbor:"1,keyasint,omitempty"`
	User   string      `cbor:"2,keyasint,omitempty"` // for the audit trail
	Host   string      `cbor:"3,keyasint,omitempty"` // that a token is for
	Master bool        `cbor:"4,keyasint,omitempty"` // it is to be one
	Size   int64       `cbor:"5,keyasint,omitempty"` // of the backup to restore
}

// StewardTask is a kind of Stewardship. Only the leader does any.
type StewardTask string

// The tasks, with their results.
const (
	MakeToken StewardTask = "token"   // a string
	Backup    StewardTask = "backup"  // None
	Restore   StewardTask = "restore" // Restored
)

// Restored is how a cluster goes on after a restore or a recovery.
type Restored struct {
	Jobs   int    `cbor:"1,keyasint,omitempty"` // that have not ended
	Held   int    `cbor:"2,keyasint,omitempty"`
	NextID job.ID `cbor:"3,keyasint,omitempty"`
}

func (r Restored) String() string {
	text := fmt.Sprintf("The cluster has %d unfinished jobs, and the next gets the ID %d.", r.Jobs, r.NextID)
	if r.Held > 0 {
		text += fmt.Sprintf("\n%d pending jobs are held, since they may have run already. bresume -u all 0 lets all held jobs go.", r.Held)
	}
	return text
}
