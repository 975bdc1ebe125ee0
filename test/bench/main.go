// Command bench times Basalt through its commands, beside Slurm where the peers' scripts are at hand.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

var (
	peers   = flag.String("peers", "../shared/bench", "the directory of with-slurm, which starts a private Slurm")
	only    = flag.String("rows", "", "the groups of rows to run, with commas (default all)")
	backlog = flag.Int("backlog", 20000, "waiting jobs in the backlog rows")
	inside  = flag.String("inside", "", "time the cluster of this dialect that the environment names, and write JSON")
)

// figure is one cell of the table.
type figure struct {
	Row   string
	Value float64
}

func main() {
	flag.Parse()
	run := func() error { return errors.Join(comparePeers(), compareScales()) }
	if *inside != "" {
		run = measureInside
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func wanted(rows string) bool { return *only == "" || slices.Contains(strings.Split(*only, ","), rows) }

func measureInside() error {
	dir, err := os.MkdirTemp("", "basalt-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{dialect: dialects[*inside], dir: dir}
	for _, scale := range scales {
		if size, ok := strings.CutPrefix(*inside, scale.name+":"); ok {
			fmt.Fprintln(os.Stderr, *inside)
			jobs, err := strconv.Atoi(size)
			return errors.Join(err, scale.run(b, jobs), json.NewEncoder(os.Stdout).Encode(b.figures))
		}
	}
	for _, group := range groups {
		if wanted(group.name) {
			fmt.Fprintf(os.Stderr, "%s: %s\n", *inside, group.name)
			if err := errors.Join(group.run(b), b.cancel()); err != nil {
				return fmt.Errorf("%s: %w", group.name, err)
			}
		}
	}
	return json.NewEncoder(os.Stdout).Encode(b.figures)
}

// measure runs this program again, under a command that provides the cluster.
func measure(dialect string, under ...string) (figures []figure, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(under[0], slices.Concat(under[1:], []string{self, "-inside", dialect}, os.Args[1:])...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(out, &figures)
	return figures, err
}

const withBasalt = `dir=$(mktemp -d); trap 'bin/basalt down --dir "$dir" >/dev/null; rm -rf "$dir"' EXIT; trap 'exit 130' INT TERM
bin/basalt up --dir "$dir" --slots 64 --gpus A100-80GB:2 --masters "$0" >/dev/null && . "$dir/conf/profile.lsf" && "$@"`

func comparePeers() error {
	if !slices.ContainsFunc(groups, func(g group) bool { return wanted(g.name) }) {
		return nil
	}
	one, err := measure("lsf", "sh", "-c", withBasalt, "1")
	if err != nil {
		return err
	}
	three, err := measure("lsf", "sh", "-c", withBasalt, "3")
	if err != nil {
		return err
	}
	var slurm []figure
	script := filepath.Join(*peers, "with-slurm")
	if _, missing := exec.LookPath(script); missing == nil {
		if slurm, err = measure("slurm", script); err != nil {
			fmt.Fprintln(os.Stderr, "bench: Slurm's column is left out:", err)
		}
	}
	fmt.Println("| Row | Basalt, 1 master | Basalt, 3 masters | Slurm | Slurm to 1 master |\n| --- | ---: | ---: | ---: | ---: |")
	for i, f := range one {
		peer, ratio := "", ""
		if j := slices.IndexFunc(slurm, func(other figure) bool { return other.Row == f.Row }); j >= 0 {
			times := slurm[j].Value / f.Value
			if strings.Contains(f.Row, "/s") {
				times = 1 / times
			}
			peer, ratio = rounded(slurm[j].Value), fmt.Sprintf("%.1f×", times)
		}
		fmt.Printf("| %s | %s | %s | %s | %s |\n", f.Row, rounded(f.Value), rounded(three[i].Value), peer, ratio)
	}
	return nil
}

func rounded(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.1f", x)
}
