package replay

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
	"basalt/pkg/text"
)

// epoch is second 0 of a trace, since the time 0 means "never".
const epoch = job.Time(24 * 3600 * 1000)

// maxSeconds is thirty years, which keeps every sum of times far from overflow.
const maxSeconds = 1e9

var (
	neededColumns = []string{"job", "submit", "run"}
	// optionColumns are those that stand for an option of bsub.
	optionColumns = map[string]string{"name": "J", "queue": "q", "slots": "n", "gpu": "gpu", "resreq": "R"}
)

const columnAdvice = "want job, submit and run, and any of limit, name, gi, user, queue, slots, gpu and resreq"

// ReadTrace reads jobs from CSV and admits them as bsub would. name is for errors.
func ReadTrace(c Cluster, name string, from io.Reader) (jobs []Job, err error) {
	file, err := io.ReadAll(from)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	content := text.Decode(file)
	r, s := csv.NewReader(strings.NewReader(content)), NewState(c)
	if r.FieldsPerRecord = -1; strings.ContainsAny(content, ",;\t") {
		r.Comma = rune(content[strings.IndexAny(content, ",;\t")]) // no column's name holds one
	}
	header, err := nextRow(r)
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s is empty; its first line must name the columns: %s", name, columnAdvice)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for i, column := range header {
		header[i] = strings.ToLower(column)
	}
	for _, column := range slices.Concat(neededColumns, header) {
		if !slices.Contains(header, column) {
			return nil, fmt.Errorf("%s:1: there is no column %q; %s", name, column, columnAdvice)
		} else if optionColumns[column] == "" && !slices.Contains([]string{"job", "submit", "run", "limit", "gi", "user"}, column) {
			return nil, fmt.Errorf("%s:1: the column %q is unknown; %s", name, column, columnAdvice)
		}
	}
	for {
		row, err := nextRow(r)
		if errors.Is(err, io.EOF) {
			slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Submit, b.Submit) })
			return jobs, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		j, err := readJob(s, header, row)
		if line, _ := r.FieldPos(0); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, line, err)
		}
		jobs = append(jobs, j)
	}
}

// nextRow trims the cells, drops the empty ones at the end, and skips a row that has no other.
func nextRow(r *csv.Reader) (row []string, err error) {
	for len(row) == 0 && err == nil {
		row, err = r.Read()
		for i, cell := range row {
			row[i] = strings.TrimSpace(cell)
		}
		for len(row) > 0 && row[len(row)-1] == "" {
			row = row[:len(row)-1]
		}
	}
	return row, err
}

func readJob(s *state.State, header, row []string) (j Job, err error) {
	base, numbers := job.Spec{User: "user", Command: "job", Dir: "/", FromHost: s.Config.Hosts[0].Name}, map[string]int64{}
	if len(row) > len(header) {
		return j, fmt.Errorf("the row has %d values, and the header %d; put quotes round one that holds a comma", len(row), len(header))
	}
	row = append(row, make([]string, len(header)-len(row))...)
	for i, column := range header {
		switch value := row[i]; {
		case column == "job":
			j.Label = value
		case value == "" && !slices.Contains(neededColumns, column):
		case column == "user":
			base.User = value
		case optionColumns[column] != "":
			base.Options = append(base.Options, job.Option{Name: optionColumns[column], Value: value})
		default:
			if numbers[column], err = strconv.ParseInt(value, 10, 64); err != nil || numbers[column] < 0 || numbers[column] > maxSeconds {
				return j, fmt.Errorf("%s %q: want a whole number from 0 to %d", column, value, int(maxSeconds))
			}
		}
	}
	if gi := numbers["gi"]; gi > 0 {
		base.Options = append(base.Options, job.Option{Name: "gpu", Value: fmt.Sprintf("mig=%d/%[1]d", gi)})
	}
	if limit := numbers["limit"]; limit > 0 {
		base.Options = append(base.Options, job.Option{Name: "W", Value: fmt.Sprint((limit + 59) / 60)})
	}
	j.Submit, j.Run = epoch+job.Time(1000*numbers["submit"]), time.Duration(numbers["run"])*time.Second
	admitted, err := admit.Resolve(admit.Context{State: s, Now: j.Submit, Owner: conf.Person{Name: base.User}}, base)
	if j.Spec = admitted.Spec; err == nil && j.Spec.Array != nil {
		err = fmt.Errorf("name %q: a trace has a row for each element of an array; leave the indices out", j.Spec.FullName())
	}
	return j, err
}

// WriteSchedule writes where and when each job of a trace started, with its first host and GPU.
// What a job does not have is -1.
func WriteSchedule(to io.Writer, c Cluster, outcomes []Outcome) error {
	w, hosts := csv.NewWriter(to), map[string]int{}
	byNumber := slices.SortedStableFunc(slices.Values(c.Config.Hosts), func(a, b conf.Host) int { return len(a.Name) - len(b.Name) })
	for i, h := range byNumber {
		hosts[h.Name] = i
	}
	// A csv.Writer keeps its first error.
	_ = w.Write([]string{"job", "start", "host", "gpu", "placement"})
	for _, o := range outcomes {
		start, host, gpu, placement := -1, -1, -1, -1
		if len(o.Shares) > 0 {
			start, host = int((o.Start-epoch)/1000), hosts[o.Shares[0].Host]
			if grants := o.Shares[0].Grants; len(grants) > 0 {
				if gpu = grants[0].Index; grants[0].Place != nil {
					placement = grants[0].Place.Start
				}
			}
		}
		_ = w.Write([]string{o.Label, strconv.Itoa(start), strconv.Itoa(host), strconv.Itoa(gpu), strconv.Itoa(placement)})
	}
	w.Flush()
	return w.Error()
}
