// Package launch holds all of Basalt's privileged process code. lim writes a
// Plan to a run's journal and hands it to a res, which starts the job, outlives
// lim, and leaves the ending in the journal. Whatever a user chose is data here,
// and is acted on only with that user's rights.
package launch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"basalt/pkg/cgroup"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// journalVersion is the format of the journals that this build writes. A running
// res may be older than lim, so fields and messages are only ever added.
const journalVersion = 1

// Order is what the master booked.
type Order struct {
	Version   int         `cbor:"1,keyasint,omitempty"`
	Run       job.RunID   `cbor:"2,keyasint,omitempty"`
	Grants    []job.Grant `cbor:"3,keyasint,omitempty"`
	ManageMIG bool        `cbor:"4,keyasint,omitempty"` // at the time, for a lim that must clear up before it hears from a master
	Boot      string      `cbor:"5,keyasint,omitempty"` // the kernel's ID of the boot in which the order came
	Mode      resreq.Mode `cbor:"6,keyasint,omitempty"`
}

// Account is who a job runs as.
type Account struct {
	UID    uint32   `cbor:"1,keyasint,omitempty"`
	GID    uint32   `cbor:"2,keyasint,omitempty"`
	Groups []uint32 `cbor:"3,keyasint,omitempty"`
	Home   string   `cbor:"4,keyasint,omitempty"`
}

// Plan is all that res needs to start a job.
type Plan struct {
	Account    Account       `cbor:"1,keyasint,omitempty"`
	Dir        string        `cbor:"2,keyasint,omitempty"`
	Umask      uint32        `cbor:"3,keyasint,omitempty"`
	Env        []string      `cbor:"4,keyasint,omitempty"`
	Command    string        `cbor:"5,keyasint,omitempty"`
	Script     []byte        `cbor:"6,keyasint,omitempty"`
	JobFile    string        `cbor:"7,keyasint,omitempty"` // where Script is written
	Stdout     job.Output    `cbor:"8,keyasint,omitempty"`
	Stderr     job.Output    `cbor:"9,keyasint,omitempty"`  // no Path joins it to Stdout
	KeptOutput bool          `cbor:"10,keyasint,omitempty"` // Stdout is a file of Basalt's choosing, removed if it stays empty
	Devices    []job.Device  `cbor:"11,keyasint,omitempty"`
	Cgroup     *cgroup.Group `cbor:"12,keyasint,omitempty"` // nil on a host without cgroups
	Marker     string        `cbor:"13,keyasint,omitempty"` // an item of Env by which such a host finds the processes
}

// Journal is what is known of one run. Its file is a series of frames, each a
// Journal with one more field. lim writes the first two and res the rest.
type Journal struct {
	Order     *Order     `cbor:"1,keyasint,omitempty"`
	Plan      *Plan      `cbor:"2,keyasint,omitempty"`
	Launching bool       `cbor:"3,keyasint,omitempty"` // synced before the job can do anything, so that it never starts twice
	Start     *job.Start `cbor:"4,keyasint,omitempty"`
	End       *job.End   `cbor:"5,keyasint,omitempty"`
}

// read adds the frames that follow to j. It stops before one that is still being written.
func (j *Journal) read(file *os.File) error {
	for r := bufio.NewReader(io.NewSectionReader(file, 0, 1<<62)); ; {
		switch err := codec.Read(r, codec.Unlimited, j); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
}

// request is a message from lim to res. res answers with a byte whenever the journal grows.
type request struct {
	Kill *killRequest `cbor:"1,keyasint,omitempty"`
}

type killRequest struct {
	Reason   job.Reason    `cbor:"1,keyasint,omitempty"`
	Interval time.Duration `cbor:"2,keyasint,omitempty"`
}
