package torque

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/cli/compat"
	"basalt/pkg/resreq"
	"basalt/pkg/text"
	"basalt/pkg/zone"
)

// asked is the amounts that -l has two ways to say. A later nodes= or select= replaces only what an earlier one said.
type asked struct {
	ofNodes, apart           struct{ cpus, gpus int }
	chunkMiB, jobMiB, cpuMiB int64
	memoryFrom               compat.Source
}

// settle lets the amount for a node stand, and else the job's.
func (q *qsub) settle() {
	q.TasksPerNode = cmp.Or(q.ofNodes.cpus, q.apart.cpus)
	q.GPUs = compat.Amount{Of: int64(cmp.Or(q.ofNodes.gpus, q.apart.gpus)), Per: compat.PerNode}
	q.MemoryMiB = compat.Amount{}
	for _, m := range []compat.Amount{{Of: q.cpuMiB, Per: compat.PerCPU}, {Of: q.jobMiB, Per: compat.PerJob}, {Of: q.chunkMiB, Per: compat.PerNode}} {
		if m.Of > 0 {
			q.MemoryMiB = m
		}
	}
}

// forgetNodes takes back what nodes=, select= or procs= said.
func (q *qsub) forgetNodes() {
	q.Nodes, q.Tasks, q.GPUKeys, q.ofNodes.cpus, q.ofNodes.gpus, q.chunkMiB = 0, 0, "", 0, 0, 0
	q.Drop("m")
	q.Require("nodes", "")
}

// setResources reads -l. Each -l adds to those before it.
func (q *qsub) setResources(list string) error {
	for _, item := range text.SplitList(list) {
		name, value, _ := strings.Cut(item, "=")
		if err := q.setResource(strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	q.settle()
	return nil
}

func (q *qsub) setResource(name, value string) (err error) {
	switch name {
	case "nodes":
		return q.setNodes(value)
	case "select":
		return q.setChunks(value)
	case "procs":
		q.forgetNodes()
		q.Tasks, err = compat.ParseCount(value, 1)
	case "ncpus":
		q.apart.cpus, err = compat.ParseCount(value, 1)
	case "gpus", "ngpus":
		return q.setGPUs(value, &q.apart.gpus)
	case "walltime", "cput":
		limit, err := parseSpan(value)
		q.PassLimit(map[string]string{"walltime": "W", "cput": "c"}[name], limit)
		return err
	case "mem":
		return q.setMemory(value, &q.jobMiB)
	case "pmem":
		return q.setMemory(value, &q.cpuMiB)
	case "vmem", "file":
		mib, err := parseSize(value)
		q.Pass(map[string]string{"vmem": "v", "file": "F"}[name], fmt.Sprint(mib, "MB"))
		return err
	case "feature":
		return q.requireFeatures(name, strings.Split(value, ":"))
	default:
		return errors.New("this resource has no equivalent; the resources are nodes, procs, ncpus, gpus, select, walltime, cput, mem, pmem, vmem, file and feature")
	}
	return err
}

func (q *qsub) setGPUs(count string, to *int) (err error) {
	*to, err = compat.ParseCount(count, 0)
	q.Blame("gpu")
	return err
}

func (q *qsub) setMemory(size string, mib *int64) (err error) {
	if q.memoryFrom != q.Source() { // the command line's amount replaces the script's, whatever each is for
		q.chunkMiB, q.jobMiB, q.cpuMiB, q.memoryFrom = 0, 0, 0, q.Source()
	}
	*mib, err = parseSize(size)
	q.Blame("M")
	return err
}

// setNodes reads such as 2:ppn=4:gpus=1:fast, or host1:ppn=4+host2:ppn=4.
func (q *qsub) setNodes(value string) error {
	var hosts []string
	q.forgetNodes()
	_, properties, _ := strings.Cut(strings.Split(value, "+")[0], ":")
	for part := range strings.SplitSeq(value, "+") {
		which, own, _ := strings.Cut(part, ":")
		count, err := compat.ParseCount(which, 1)
		if strings.Trim(which, "-0123456789") != "" {
			hosts, count, err = append(hosts, which), 1, nil
		}
		if q.Nodes += count; err != nil {
			return err
		} else if own != properties || len(hosts) > 0 && len(hosts) != q.Nodes {
			return errors.New("parts that differ have no equivalent; ask for the same of each node, and name all nodes or none")
		}
	}
	names, err := compat.HostNames(hosts)
	if names != "" {
		q.Pass("m", names)
	}
	return errors.Join(err, q.setProperties(properties))
}

func (q *qsub) setProperties(list string) (err error) {
	var features []string
	for property := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ':' }) {
		switch name, value, valued := strings.Cut(property, "="); strings.ToLower(name) {
		case "ppn":
			q.ofNodes.cpus, err = compat.ParseCount(value, 1)
		case "gpus":
			err = q.setGPUs(value, &q.ofNodes.gpus)
		case "exclusive_process":
			q.GPUKeys = ":mode=exclusive_process"
		case "shared", "default": // compute modes, which let in the job's own processes and no other job's
		default:
			if features = append(features, name); valued {
				err = fmt.Errorf("%s has no equivalent; want ppn, gpus, a GPU mode or a feature", name)
			}
		}
		if err != nil {
			return err
		}
	}
	return q.requireFeatures("nodes", features)
}

func (q *qsub) requireFeatures(about string, features []string) error {
	if i := slices.IndexFunc(features, func(name string) bool { return strings.ContainsAny(name, "[]") }); i >= 0 {
		return fmt.Errorf("%q is no feature's name", features[i])
	} else if q.Require(about, ""); len(features) > 0 {
		q.Require(about, "select["+strings.Join(features, " && ")+"]")
	}
	return nil
}

// setChunks reads PBS Professional's form, such as 2:ncpus=4:mem=8gb:ngpus=1. Each chunk gets a node.
func (q *qsub) setChunks(value string) (err error) {
	items := strings.Split(value, ":")
	q.forgetNodes()
	if q.Nodes = 1; !strings.Contains(items[0], "=") {
		q.Nodes, err = compat.ParseCount(items[0], 1)
		items = items[1:]
	}
	for i := 0; i < len(items) && err == nil; i++ {
		switch name, amount, _ := strings.Cut(items[i], "="); {
		case strings.Contains(amount, "+"):
			err = errors.New("chunks that differ have no equivalent; ask for the same of each")
		case name == "mem":
			err = q.setMemory(amount, &q.chunkMiB)
		case name == "ncpus":
			q.ofNodes.cpus, err = compat.ParseCount(amount, 1)
		case name == "ngpus":
			err = q.setGPUs(amount, &q.ofNodes.gpus)
		case name != "mpiprocs" || !slices.Contains(items, "ncpus="+amount):
			err = fmt.Errorf("%s has no equivalent; want ncpus, mem, ngpus, or as many mpiprocs as ncpus", items[i])
		}
	}
	return err
}

// parseSize returns MiB. A bare number is bytes, and a word has 8.
func parseSize(value string) (int64, error) {
	size, factor := strings.ToLower(value), 1.0
	if inWords, found := strings.CutSuffix(size, "w"); found {
		size, factor = inWords, 8
	}
	if size = strings.TrimSuffix(size, "b"); strings.Trim(size, "0123456789") == "" {
		size, factor = size+"k", factor/1024
	}
	mib, err := resreq.ParseMemory(size, 0)
	if err != nil || mib == 0 {
		return 0, errors.New("want a size such as 512mb or 4gb")
	}
	return int64(math.Ceil(min(mib*factor, 1<<32))), nil
}

// parseSpan reads [[[days:]hours:]minutes:]seconds.
func parseSpan(value string) (span time.Duration, _ error) {
	const day = 24 * time.Hour
	fields, units := strings.Split(value, ":"), []time.Duration{time.Second, time.Minute, time.Hour, day}
	slices.Reverse(fields)
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 31)
		if err != nil || i >= len(units) || time.Duration(n) > 20000*day/units[i] {
			return 0, errors.New("want [[hours:]minutes:]seconds, such as 1:30:00")
		}
		span += time.Duration(n) * units[i]
	}
	return span, nil
}

// parseMoment reads [[[[CC]YY]MM]DD]hhmm[.SS]. What is left out is the next that fits.
func parseMoment(value string, now time.Time) (time.Time, error) {
	digits, seconds, precise := strings.Cut(value, ".")
	if !precise {
		seconds = "00"
	}
	const layout = "200601021504"
	for tries := 0; tries < 9 && len(digits)%2 == 0 && len(digits) >= 4 && len(digits) <= len(layout); tries++ {
		base := zone.Clock(now).AddDate(0, 0, tries)
		if len(digits) > 4 {
			base = time.Date(now.Year(), now.Month()+time.Month(tries*map[int]int{6: 1, 8: 12}[len(digits)]), 1, 0, 0, 0, 0, time.UTC)
		}
		clock, err := time.Parse(layout+"05", base.Format(layout)[:len(layout)-len(digits)]+digits+seconds)
		at := zone.Next(clock, now.Truncate(time.Minute))
		if err == nil && (len(digits) > 8 || at.Add(time.Minute).After(now)) {
			return at, nil
		}
	}
	return now, errors.New("want [[[[CC]YY]MM]DD]hhmm[.SS], such as 2030 for half past eight in the evening")
}
