package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/host"
	"basalt/pkg/mig"
)

// GPUReading is what a run is using of one grant at one moment. Any amount may be host.Unknown.
type GPUReading struct {
	GPU           string     `cbor:"1,keyasint,omitempty"` // UUID
	Place         *mig.Place `cbor:"2,keyasint,omitempty"`
	At            Time       `cbor:"3,keyasint,omitempty"`
	MemoryMiB     int64      `cbor:"4,keyasint,omitempty"`
	Percent       int64      `cbor:"5,keyasint,omitempty"`
	MemoryPercent int64      `cbor:"6,keyasint,omitempty"` // of the bandwidth
	Millijoules   int64      `cbor:"7,keyasint,omitempty"` // the GPU's own counter
}

// Percentages sums up readings, of which there may be none.
type Percentages struct {
	Count int64 `cbor:"1,keyasint,omitempty"`
	Sum   int64 `cbor:"2,keyasint,omitempty"`
	Least int64 `cbor:"3,keyasint,omitempty"`
	Most  int64 `cbor:"4,keyasint,omitempty"`
}

func (p *Percentages) add(percent int64) {
	if percent == host.Unknown {
		return
	} else if p.Count == 0 {
		p.Least = percent
	}
	p.Count, p.Sum, p.Least, p.Most = p.Count+1, p.Sum+percent, min(p.Least, percent), max(p.Most, percent)
}

func (p Percentages) String() string {
	if p.Count == 0 {
		return "-"
	}
	return fmt.Sprintf("Avg %d, Max %d, Min %d", p.Sum/p.Count, p.Most, p.Least)
}

// GPUUsage is what a run has used of one grant.
type GPUUsage struct {
	Host      string      `cbor:"1,keyasint,omitempty"`
	GPU       int         `cbor:"2,keyasint,omitempty"`
	Profile   string      `cbor:"3,keyasint,omitempty"` // empty for a whole GPU
	PeakMiB   int64       `cbor:"4,keyasint,omitempty"` // or host.Unknown, as may Joules be
	Joules    int64       `cbor:"5,keyasint,omitempty"`
	Compute   Percentages `cbor:"6,keyasint,omitempty"`
	Bandwidth Percentages `cbor:"7,keyasint,omitempty"`
	Smaller   string      `cbor:"8,keyasint,omitempty"` // a profile that would have held the peak
}

// GPUMeter turns the readings of one grant into its usage.
type GPUMeter struct {
	Usage   GPUUsage      `cbor:"1,keyasint,omitempty"`
	Grant   Grant         `cbor:"2,keyasint,omitempty"`
	Smaller []mig.Profile `cbor:"3,keyasint,omitempty"` // by memory, rising

	first, latest GPUReading
}

// NewGPUMeter returns the meter of a grant on a GPU with those profiles.
func NewGPUMeter(hostName string, grant Grant, profiles []mig.Profile) GPUMeter {
	m := GPUMeter{Grant: grant, Usage: GPUUsage{Host: hostName, GPU: grant.Index, PeakMiB: host.Unknown, Joules: host.Unknown}}
	if grant.Place == nil {
		return m
	}
	own := mig.Find(profiles, grant.Place.Profile)
	m.Usage.Profile = own.Name
	for _, p := range profiles {
		if p.Span < own.Span && p.Slices >= grant.Count && !strings.ContainsAny(p.Name, "+-") {
			m.Smaller = append(m.Smaller, p)
		}
	}
	slices.SortFunc(m.Smaller, func(a, b mig.Profile) int { return cmp.Or(a.Span-b.Span, a.Slices-b.Slices) })
	return m
}

// Add takes a reading, unless it is of another grant or has been taken before.
func (m *GPUMeter) Add(r GPUReading) {
	if r.GPU != m.Grant.GPU || r.At <= m.latest.At || r.Place != nil && (m.Grant.Place == nil || *r.Place != *m.Grant.Place) {
		return
	}
	u := &m.Usage
	if m.latest = r; m.first.At == 0 || m.first.Millijoules == host.Unknown {
		m.first = r
	} else if r.Millijoules >= m.first.Millijoules {
		u.Joules = (r.Millijoules - m.first.Millijoules) / 1000
	}
	u.Compute.add(r.Percent)
	u.Bandwidth.add(r.MemoryPercent)
	u.PeakMiB, u.Smaller = max(u.PeakMiB, r.MemoryMiB), ""
	// A tenth is left over, since a peak may fall between readings. Where the use of the SMs is known, they must suffice too.
	if i := slices.IndexFunc(m.Smaller, func(p mig.Profile) bool {
		return 10*p.MemoryMiB >= 11*u.PeakMiB && 100*int64(p.Slices)*u.Compute.Count >= u.Compute.Sum*int64(m.Grant.Place.Slices)
	}); i >= 0 && u.PeakMiB > 0 {
		u.Smaller = m.Smaller[i].Name
	}
}

// GPULines describes the use of GPUs as LSF does, in lines that are indented from one margin.
func (u Usage) GPULines() (lines []string) {
	amount := func(n, scale int64, unit string) string {
		if n == host.Unknown {
			return "-"
		}
		return fmt.Sprint(n*scale, " ", unit)
	}
	for i, g := range u.GPUs {
		if i == 0 || g.Host != u.GPUs[i-1].Host {
			lines = append(lines, "HOST: "+g.Host)
		}
		if lines = append(lines, fmt.Sprint("   GPU ID: ", g.GPU)); g.Profile != "" {
			lines = append(lines, "       MIG Profile: "+g.Profile)
		}
		lines = append(lines, "       Energy Consumed: "+amount(g.Joules, 1, "Joules"), "       SM Utilization (%): "+g.Compute.String(),
			"       Memory Utilization (%): "+g.Bandwidth.String(), "       Max GPU Memory Used: "+amount(g.PeakMiB, 1<<20, "bytes"))
		if g.Smaller != "" {
			lines = append(lines, "       A smaller profile would have held it: mig="+g.Smaller)
		}
	}
	for _, xid := range u.XIDs {
		lines = append(lines, fmt.Sprintf("GPU Error: XID %d, usually %s", xid, host.ClassOfXID(xid)))
	}
	return lines
}

// Joules returns the energy of the run's GPUs, or host.Unknown unless that of each is known.
func (u Usage) Joules() (total int64) {
	for _, g := range u.GPUs {
		total += g.Joules
	}
	if len(u.GPUs) == 0 || slices.ContainsFunc(u.GPUs, func(g GPUUsage) bool { return g.Joules == host.Unknown }) {
		return host.Unknown
	}
	return total
}
