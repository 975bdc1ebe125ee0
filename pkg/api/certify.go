package api

import (
	"time"

	"basalt/pkg/host"
)

// certifyFormat is the first format whose builds can certify a GPU and capture a host.
const certifyFormat = 4

// CheckLimKnows refuses an option of the doctor that a host's lim is too old for.
func CheckLimKnows(option string, lim Daemon) error {
	if lim.Format < certifyFormat {
		return Errorf("The lim on %s, of build %s, is too old for %s; patch that host", lim.Host, lim.Build, option)
	}
	return nil
}

// CheckCertifiable refuses to certify on a lim that is too old, or in a cluster that writes an older format.
// Such a cluster may be rolled back to a build that would not put back the layout of an unfinished certification.
func CheckCertifiable(lim Daemon, format int) error {
	if err := CheckLimKnows("--certify", lim); err != nil {
		return err
	}
	if format < certifyFormat {
		const refusal = "--certify needs format %d, and the cluster still writes format %d; run patchinstall --finalize first"
		return Errorf(refusal, certifyFormat, format)
	}
	return nil
}

// ErrUnmanaged refuses to certify a GPU in MIG mode whose instances are the site's own.
var ErrUnmanaged = Errorf("--certify makes and destroys MIG instances, which LSF_MANAGE_MIG=N forbids; set it to Y and run badmin reconfig")

// Certification names the task that an Errand follows. The answer is a CertifyNews for each step, from the first.
// The task is stopped when the command sends anything more, or goes away.
type Certification struct {
	GPU     string `cbor:"1,keyasint,omitempty"` // UUID
	Attempt int    `cbor:"2,keyasint,omitempty"` // of the host.GPUIntent
}

// CertifyNews is a step that is over, or else the end.
type CertifyNews struct {
	Step *CertifyStep `cbor:"1,keyasint,omitempty"`
	End  *CertifyEnd  `cbor:"2,keyasint,omitempty"`
}

// CertifyStep is how one step came out. A warning tells of something that cannot be checked.
type CertifyStep struct {
	Check host.Check `cbor:"1,keyasint,omitempty"`

	// These are of a step that takes devices as jobs would.
	Number  int           `cbor:"2,keyasint,omitempty"` // from 1
	Of      int           `cbor:"3,keyasint,omitempty"`
	Create  time.Duration `cbor:"4,keyasint,omitempty"`
	Use     time.Duration `cbor:"5,keyasint,omitempty"`
	Destroy time.Duration `cbor:"6,keyasint,omitempty"`
}

// CommandLeft is why a certification stops that its command has ended. The command may know a better reason.
const CommandLeft = "the command was interrupted"

// CertifyEnd is how a certification ended.
type CertifyEnd struct {
	Stopped    string `cbor:"1,keyasint,omitempty"` // why it did not come to its last step, if no step says so
	Unrestored bool   `cbor:"2,keyasint,omitempty"` // the GPU stays closed, while lim goes on trying to put its layout back
}
