package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// figure is one measurement. Its row's name ends in its unit.
type figure struct {
	Row    string
	Value  float64
	Base   base    // what the same cluster did without the load in question
	Output float64 // the size of what the command printed or did, by which its time may grow
	Target target
}

// base is what a row's first figure is compared with.
type base struct {
	Name  string
	Value float64
	Gain  bool // the ratio is how many times better the figure is, and else how many times larger
}

// target bounds a figure, or its ratio. The zero target is none.
type target struct {
	Bound            float64
	AtLeast, OfRatio bool
}

func atLeast(bound float64) target     { return target{Bound: bound, AtLeast: true} }
func atMost(bound float64) target      { return target{Bound: bound} }
func timesBetter(bound float64) target { return target{Bound: bound, AtLeast: true, OfRatio: true} }
func timesAtMost(bound float64) target { return target{Bound: bound, OfRatio: true} }

// slack allows for the noise between two timings that should be alike.
const slack = 1.5

// drift also allows for the machine's change of speed between two clusters' turns.
const drift = 2

// The columns of clusters that stand side by side.
const (
	oneMaster = iota
	threeMasters
	migJobs
	peer
)

type row struct {
	figure
	cells  [peer]*float64
	missed bool // some cell is beyond its own bound, which may follow from its cluster's idle time
}

type table struct{ rows []*row }

func (t *table) row(f figure) *row {
	if i := slices.IndexFunc(t.rows, func(r *row) bool { return r.Row == f.Row }); i >= 0 {
		return t.rows[i]
	}
	t.rows = append(t.rows, &row{figure: f})
	return t.rows[len(t.rows)-1]
}

func sideBySide(t *table, column int, f figure) {
	if r := t.row(f); column == peer {
		r.Base = base{"Slurm", f.Value, true}
	} else {
		r.cells[column], r.missed = &f.Value, r.missed || !f.Target.holds(f.Value)
	}
}

// byGrowth takes a figure at the usual size, and then at ten times that.
func byGrowth(t *table, column int, f figure) {
	r := t.row(f)
	if column == 0 {
		r.Base = base{Name: "at a tenth", Value: f.Value}
		return
	}
	r.cells[oneMaster], r.Target = &f.Value, timesAtMost(max(slack*f.Output/max(r.Output, 1), drift))
}

func (r *row) ratio(value float64) float64 {
	if r.Base.Gain && !strings.Contains(r.Row, "/s") {
		return r.Base.Value / value
	}
	return value / r.Base.Value
}

// verdict judges a ratio by the first figure, and a bound on the figure by all.
func (r *row) verdict(first float64) string {
	switch {
	case r.Target.OfRatio && r.Base.Name == "":
		return "no peer"
	case r.Target.OfRatio && r.Target.holds(r.ratio(first)), !r.Target.OfRatio && !r.missed:
		return "met"
	}
	return "**missed**"
}

func (t target) holds(x float64) bool { return t.AtLeast && x >= t.Bound || !t.AtLeast && x <= t.Bound }

func (t target) String() string {
	text := "≤ "
	if t.AtLeast {
		text = "≥ "
	}
	if text += fmt.Sprint(math.Round(10*t.Bound) / 10); t.OfRatio {
		text += "×"
	}
	return text
}

func (t *table) print() {
	fmt.Println("| Row | 1 master | 3 masters | MIG jobs | Against | Ratio | Target | Result |\n| --- | ---: | ---: | ---: | ---: | ---: | ---: | --- |")
	for _, r := range t.rows {
		first := cmp.Or(r.cells[:]...)
		if first == nil {
			continue
		}
		var cells [peer]string
		for i, value := range r.cells {
			if value != nil {
				cells[i] = rounded(*value)
			}
		}
		var against, ratio, target, verdict string
		if r.Base.Name != "" {
			against, ratio = rounded(r.Base.Value)+" "+r.Base.Name, rounded(r.ratio(*first))+"×"
		}
		if r.Target.Bound != 0 {
			target, verdict = r.Target.String(), r.verdict(*first)
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", r.Row, strings.Join(cells[:], " | "), against, ratio, target, verdict)
	}
}

func rounded(x float64) string {
	switch {
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}
