package simulation

import (
	"flag"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"basalt/pkg/conf"
	"basalt/pkg/mig"
	"basalt/pkg/replay"
)

var (
	seeds    = flag.Uint64("seeds", 200, "how many seeds to run")
	onlySeed = flag.Uint64("seed", 0, "run this seed alone, and print each step")
)

func smallCluster(t *testing.T) replay.Cluster {
	t.Helper()
	model := mig.Models()[0]
	hardware := replay.Hardware{Hosts: 3, Slots: 4, MemoryMiB: 1 << 20, GPUs: []replay.GPU{{Model: model}, {Model: model, Whole: true}}}
	config, problems := conf.Load(hardware.Files, "/")
	if config == nil {
		t.Fatal(problems)
	}
	return hardware.Under(config)
}

func TestNoSeedBreaksAPromise(t *testing.T) {
	cluster, first, last, trace := smallCluster(t), uint64(1), *seeds, io.Discard
	if *onlySeed != 0 {
		first, last, trace = *onlySeed, *onlySeed, os.Stdout
	}
	counts := map[string]int{}
	for seed := first; seed <= last; seed++ {
		w, broken := simulate(cluster, seed, "", trace)
		if broken != "" {
			t.Fatalf("%s\nTo see each step: go test ./test/simulation -run NoSeed -seed %d", broken, seed)
		}
		for kind, n := range w.counts {
			counts[kind] += n
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d %s", counts[kind], kind)
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	cluster := smallCluster(t)
	for seed := range uint64(20) {
		once, _ := simulate(cluster, seed, "", io.Discard)
		again, _ := simulate(cluster, seed, "", io.Discard)
		if once.digest.Sum64() != again.digest.Sum64() || !slices.EqualFunc(once.log, again.log, slices.Equal) {
			t.Errorf("seed %d takes another course the second time", seed)
		}
	}
}

func TestEachCheckCanFail(t *testing.T) {
	cluster := smallCluster(t)
	for planted, want := range map[bug]string{
		retryWithNewID: "twice: request", answerEarly: "lost: job", launchUnsynced: "twice: run", endMisread: "untrue", freeEarly: "overbooked",
		clockInApply: "diverged", reportOnlyNews: "untrue", schedulerAsleep: "stuck",
	} {
		found := false
		for seed := uint64(1); !found && seed <= 300; seed++ {
			_, broken := simulate(cluster, seed, planted, io.Discard)
			found = strings.HasPrefix(string(broken), want)
		}
		if !found {
			t.Errorf("no seed gives %q when %s", want, planted)
		}
	}
}
