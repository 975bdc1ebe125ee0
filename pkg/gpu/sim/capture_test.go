package sim_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/gpu"
	"basalt/pkg/gpu/capture"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
)

func TestAnyCaptureThatIsReadGivesAHostThatTheMastersTake(t *testing.T) {
	sample, err := os.ReadFile("../capture/testdata/host.json")
	if err != nil {
		t.Fatal(err)
	}
	numbers := regexp.MustCompile(`[ \[]-?\d+[,\]\n]`).FindAllIndex(sample, -1)
	file := &sim.File{Path: filepath.Join(t.TempDir(), "gpus.json")}
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.SampledFrom(numbers).Draw(t, "place")
		number := rapid.SampledFrom([]int{-1, 0, 1, 2, 3, 7, 8, 15, 16, 31, 1 << 30}).Draw(t, "number")
		h, err := capture.Decode([]byte(string(sample[:at[0]+1]) + strconv.Itoa(number) + string(sample[at[1]-1:])))
		if err != nil {
			return
		}
		if err := file.Write(sim.FromCapture(h, false)); err != nil {
			t.Fatal(err)
		}
		m := gpu.New(sim.New(file.Path), gpu.Options{System: gpu.System{Root: file.Root()}})
		defer func() { go m.Close() }() // which waits for a poll of the events
		m.Refresh()
		gpus, why := m.Survey()
		if err := (&host.Inventory{GPUs: gpus}).Check(); err != nil || len(gpus) != len(h.GPUs) {
			t.Fatalf("%d GPUs of %d (%s): %v", len(gpus), len(h.GPUs), why, err)
		}
	})
}
