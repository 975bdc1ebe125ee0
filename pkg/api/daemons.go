package api

// The calls about daemons and their builds.
const (
	Daemons Method[DaemonQuery, DaemonList] = "daemons"
	// HandOver prepares the named master for a restart. If it leads and another is ready, that one takes over.
	HandOver Method[string, None] = "handover"
	// Finalize lets the cluster write a format. The result is the hosts that are down, and did not read it when they last ran.
	Finalize Method[int, []string] = "finalize"
)

// DaemonQuery asks how daemons stand.
type DaemonQuery struct {
	Hosts   []string `cbor:"1,keyasint,omitempty"` // or groups, or AllNames, whose lims are wanted
	Masters bool     `cbor:"2,keyasint,omitempty"`
}

// DaemonList is daemons by their hosts' names.
type DaemonList struct {
	Here    string   `cbor:"1,keyasint,omitempty"` // the caller's host
	Format  int      `cbor:"2,keyasint,omitempty"` // that the cluster writes
	Masters []Daemon `cbor:"3,keyasint,omitempty"`
	Lims    []Daemon `cbor:"4,keyasint,omitempty"`
}

// Daemon is one mbatchd or lim. For a lim that is down, the build is the one that last ran.
type Daemon struct {
	Host   string `cbor:"1,keyasint,omitempty"`
	Up     bool   `cbor:"2,keyasint,omitempty"`
	Build  string `cbor:"3,keyasint,omitempty"`
	Format int    `cbor:"4,keyasint,omitempty"` // the latest that its build knows
	Life   uint64 `cbor:"5,keyasint,omitempty"` // drawn at each start

	// Of a master.
	Leads    bool `cbor:"6,keyasint,omitempty"`
	CaughtUp bool `cbor:"7,keyasint,omitempty"`

	// Of a lim.
	Server bool   `cbor:"8,keyasint,omitempty"`
	Due    bool   `cbor:"9,keyasint,omitempty"`  // it is down, and has not had the time to come back
	Fault  string `cbor:"10,keyasint,omitempty"` // why its host starts no job
	GPUs   int    `cbor:"11,keyasint,omitempty"` // that it has found
}

// Service is a daemon as LSF has them. Basalt's lim does the work of the first three.
type Service string

// The services, as bctrld names them.
const (
	LimService    Service = "lim"
	TaskService   Service = "res" // lets blaunch in
	BatchService  Service = "sbd" // takes jobs
	MasterService Service = "mbatchd"
)

// BatchOff is the fault of a host whose BatchService is stopped.
const BatchOff = "its batch daemon is shut down, until badmin hstartup"

// DaemonVerb is what is done to a Service.
type DaemonVerb string

// The verbs.
const (
	StartDaemon   DaemonVerb = "start"
	StopDaemon    DaemonVerb = "stop"
	RestartDaemon DaemonVerb = "restart"
)

// DaemonControl is an Errand in two steps, since it may end the path that it came by.
//
// After the Reply to Attach, lim sends a Reply with its Readiness. If that lacks a package, the caller sends
// the size and the bytes, and gets another. lim acts only when the caller then sends a None.
// It ends the stream once it has, after a Reply if it failed.
type DaemonControl struct {
	Verb    DaemonVerb `cbor:"1,keyasint,omitempty"`
	Service Service    `cbor:"2,keyasint,omitempty"`
	Comment string     `cbor:"3,keyasint,omitempty"`
	Package string     `cbor:"4,keyasint,omitempty"` // the ID of the one that must be installed first; the daemon restarts only if it runs another build
	Back    bool       `cbor:"5,keyasint,omitempty"` // installing that undoes a patch
}

// Readiness is how a host stands before it acts on a DaemonControl.
type Readiness struct {
	Build string `cbor:"1,keyasint,omitempty"` // that is installed
	Lacks bool   `cbor:"2,keyasint,omitempty"` // the package
}
