// Command chaos tries a real cluster's promises under faults. It needs root, since
// each host gets namespaces of its own. docs/reliability.md has the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

var (
	mode   = flag.String("mode", "faults", "faults, planted (shows that each check can fail), failover or soak")
	seed   = flag.Uint64("seed", 1, "of the faults and the jobs")
	faults = flag.Int("faults", 500, "the fewest faults")
	jobs   = flag.Int("jobs", 0, "the fewest jobs (default 100 for each fault, and 200,000 in a soak)")
	hosts  = flag.Int("hosts", 4, "hosts that run jobs, besides the three masters")
	kinds  = flag.String("kinds", "", "the kinds of fault, with commas (default all)")
	bugs   = flag.String("bugs", "", "the bugs to plant, with commas (default all)")
	rounds = flag.Int("rounds", 50, "kills of the leader in a failover run")
	settle = flag.Duration("settle", 3*time.Minute, "how long the cluster may take to come to rest")
	keep   = flag.Bool("keep", false, "keep the logs even of a run that passes")
)

// roleVariable tells this program, when it runs itself, which part to play.
const roleVariable = "BASALT_CHAOS_ROLE"

func main() {
	flag.Parse()
	switch role, dir, _ := strings.Cut(os.Getenv(roleVariable), ":"); role {
	case "":
		if !direct() {
			os.Exit(1)
		}
	case "init":
		playInit(dir, flag.Arg(0))
	default:
		enter()
		map[string]func(top){"faults": runFaults, "failover": runFailover, "soak": runSoak}[role](top(dir))
	}
}

// direct builds what the mode needs, runs it, and reports whether it passed.
func direct() bool {
	if os.Geteuid() != 0 {
		fatalf("needs root, to make namespaces and file systems")
	}
	needTools()
	switch *mode {
	case "faults":
		return trial{role: *mode, patches: faultPatches}.passes()
	case "planted":
		return showPlantedBugs()
	case "failover":
		return trial{role: *mode}.passes()
	case "soak": // with the same clock as the others, most of the build is in the cache
		return trial{role: *mode, patches: slices.Concat(faultPatches, soakPatches)}.passes()
	}
	fatalf("-mode %s: want faults, planted, failover or soak", *mode)
	return false
}

func needTools() {
	for tool, debian := range map[string]string{"ip": "iproute2", "mkfs.ext4": "e2fsprogs", "mount": "mount"} {
		if _, err := exec.LookPath(tool); err == nil {
			continue
		} else if _, err := exec.LookPath("apt-get"); err != nil {
			fatalf("needs %s, which Debian has in %s", tool, debian)
		}
		run("apt-get", "update")
		run("apt-get", "install", "-y", debian)
	}
}

// fatalf ends a run that cannot go on. Inside the namespaces, that ends all that it started.
func fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "chaos: "+format+"\n", args...)
	if role, dir, _ := strings.Cut(os.Getenv(roleVariable), ":"); role == "faults" {
		top(dir).thawAll("/")
	}
	os.Exit(2)
}

func check(err error) {
	if err != nil {
		fatalf("%v", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w: %s", cmd, err, out)
	}
	return string(out), err
}

func run(name string, args ...string) string { return must(output(exec.Command(name, args...))) }

// eventually polls until try returns nil, and else returns its last error.
func eventually(patience time.Duration, try func() error) error {
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		if err := try(); err == nil || time.Since(began) > patience {
			return err
		}
		time.Sleep(pause)
	}
}

// chosen returns the items that a flag names with commas, or all if it is empty.
func chosen[T any](list string, all []T, name func(T) string) (items []T) {
	if list == "" {
		return all
	}
	byName, names := map[string]T{}, ""
	for _, item := range all {
		byName[name(item)], names = item, names+" "+name(item)
	}
	for word := range strings.SplitSeq(list, ",") {
		item, known := byName[word]
		if !known {
			fatalf("%q is none of%s", word, names)
		}
		items = append(items, item)
	}
	return items
}
