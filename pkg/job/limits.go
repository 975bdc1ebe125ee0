package job

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/resreq"
)

// Limit is a kind of limit, named as in lsb.queues.
type Limit string

// The limits. Times are in milliseconds, and sizes in KiB.
const (
	RunLimit     Limit = "RUNLIMIT"
	CPULimit     Limit = "CPULIMIT"
	MemoryLimit  Limit = "MEMLIMIT"
	SwapLimit    Limit = "SWAPLIMIT"
	StackLimit   Limit = "STACKLIMIT"
	CoreLimit    Limit = "CORELIMIT"
	FileLimit    Limit = "FILELIMIT"
	DataLimit    Limit = "DATALIMIT"
	ProcessLimit Limit = "PROCESSLIMIT"
	ThreadLimit  Limit = "THREADLIMIT"
)

// Limits is those that are set. It is never changed in place.
type Limits map[Limit]int64

// Equal looks into neither if they are one map, as most are.
func (l Limits) Equal(other Limits) bool {
	return reflect.ValueOf(l).UnsafePointer() == reflect.ValueOf(other).UnsafePointer() || maps.Equal(l, other)
}

// LimitOption pairs a limit with bsub's option for it.
type LimitOption struct {
	Limit  Limit
	Option string
}

// LimitOptions returns every limit.
func LimitOptions() []LimitOption {
	return []LimitOption{
		{RunLimit, "W"}, {CPULimit, "c"}, {MemoryLimit, "M"}, {SwapLimit, "v"}, {StackLimit, "S"},
		{CoreLimit, "C"}, {FileLimit, "F"}, {DataLimit, "D"}, {ProcessLimit, "p"}, {ThreadLimit, "T"},
	}
}

// Parse reads a limit's value. unit is the cluster's.
func (l Limit) Parse(value string, unit resreq.Unit) (int64, error) {
	switch l {
	case RunLimit, CPULimit:
		d, err := ParseMinutes(value)
		return d.Milliseconds(), err
	case ProcessLimit, ThreadLimit:
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil || n < 1 {
			return 0, errors.New("want a whole number from 1")
		}
		return n, nil
	case FileLimit, DataLimit:
		unit = resreq.KB
	}
	mib, err := resreq.ParseMemory(strings.TrimSuffix(value, "!"), unit) // every memory limit is a hard one
	if err == nil && mib == 0 && l != CoreLimit {
		err = errors.New("want more than 0")
	}
	return int64(math.Ceil(mib * 1024)), err
}

// Format returns a limit's value as the long forms show it.
func (l Limit) Format(value int64) string {
	switch l {
	case RunLimit, CPULimit:
		return fmt.Sprintf("%.1f min", float64(value)/60000)
	case ProcessLimit, ThreadLimit:
		return strconv.FormatInt(value, 10)
	}
	amount, units := float64(value), "KMGTPE"
	for amount >= 1024 && len(units) > 1 {
		amount, units = amount/1024, units[1:]
	}
	return strconv.FormatFloat(math.Round(amount*10)/10, 'f', -1, 64) + " " + units[:1]
}

// ParseMinutes reads [hour:]minute[/host]. The minutes may pass 59 and have a fraction.
// Time is never scaled by a CPU factor, so the host does not matter.
func ParseMinutes(value string) (time.Duration, error) {
	value, _, _ = strings.Cut(strings.TrimSpace(value), "/")
	fields := strings.Split(value, ":")
	var minutes float64
	for _, field := range fields {
		n, err := strconv.ParseFloat(field, 64)
		if err != nil || strings.Trim(field, "0123456789.") != "" || len(fields) > 2 {
			return 0, errors.New("want [hour:]minute, such as 90 or 1:30; there is no field for seconds")
		}
		minutes = 60*minutes + n
	}
	const century = 100 * 365 * 24 * 60
	if minutes*60000 < 1 || minutes > century {
		return 0, errors.New("want more than 0 and less than 100 years")
	}
	return time.Duration(minutes * float64(time.Minute)), nil
}
