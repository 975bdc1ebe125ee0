package mig

import (
	"fmt"
	"slices"
	"strings"
)

// Model is a GPU product, for simulation. A real GPU's geometry always comes from NVML.
type Model struct {
	Name       string // as `basalt up --gpus` takes it
	Product    string // as the driver reports it
	MemoryMiB  int64
	Capability [2]int // CUDA compute capability
	Profiles   []Profile
}

// Models returns every model that can be simulated.
func Models() []Model {
	return []Model{
		sevenSlices("A100-40GB", "NVIDIA A100-SXM4-40GB", 8, 40960, [4]int64{4864, 9856, 19968, 40192}),
		sevenSlices("A100-80GB", "NVIDIA A100-SXM4-80GB", 8, 81920, [4]int64{9728, 19968, 40192, 80896}),
		a30(),
		sevenSlices("H100-80GB", "NVIDIA H100 80GB HBM3", 9, 81559, [4]int64{9984, 20096, 40448, 81152}),
		sevenSlices("H200", "NVIDIA H200", 9, 143771, [4]int64{16384, 33024, 71168, 143104}),
		sevenSlices("B200", "NVIDIA B200", 10, 183359, [4]int64{20992, 45312, 91136, 182784}),
		rtxPro6000(),
	}
}

// FindModel returns the model of that name, in any letter case.
func FindModel(name string) (Model, error) {
	var names []string
	for _, m := range Models() {
		if strings.EqualFold(m.Name, name) {
			return m, nil
		}
		names = append(names, m.Name)
	}
	return Model{}, fmt.Errorf("no GPU model %q; the models are %s", name, strings.Join(names, ", "))
}

// sevenSlices takes the memory of 1, 2, 4 and 8 memory slices.
func sevenSlices(name, product string, major int, totalMiB int64, memory [4]int64) Model {
	m := Model{Name: name, Product: product, MemoryMiB: totalMiB, Capability: [2]int{major, 0}}
	m.add(19, 1, 1, memory[0], "", 0, 1, 2, 3, 4, 5, 6)
	m.add(14, 2, 2, memory[1], "", 0, 2, 4)
	m.add(9, 3, 4, memory[2], "", 0, 4)
	m.add(5, 4, 4, memory[2], "", 0)
	m.add(0, 7, 8, memory[3], "", 0)
	m.add(20, 1, 1, memory[0], "+me", 0, 1, 2, 3, 4, 5, 6)
	m.add(15, 1, 2, memory[1], "", 0, 2, 4, 6)
	return m
}

func a30() Model {
	m := Model{Name: "A30", Product: "NVIDIA A30", MemoryMiB: 24576, Capability: [2]int{8, 0}}
	m.add(14, 1, 1, 5952, "", 0, 1, 2, 3)
	m.add(5, 2, 2, 11968, "", 0, 2)
	m.add(0, 4, 4, 24000, "", 0)
	m.add(21, 1, 1, 5952, "+me", 0, 1, 2, 3)
	m.add(6, 2, 2, 11968, "+me", 0, 2)
	return m
}

// rtxPro6000 has four slices, and the driver counts three placement units to each.
func rtxPro6000() Model {
	m := Model{Name: "RTX-PRO-6000", Product: "NVIDIA RTX PRO 6000 Blackwell Server Edition", MemoryMiB: 97887, Capability: [2]int{12, 0}}
	const quarter, half, all = 24192, 48512, 97280
	m.add(14, 1, 3, quarter, "", 0, 3, 6, 9)
	m.add(5, 2, 6, half, "", 0, 6)
	m.add(0, 4, 12, all, "", 0)
	m.add(21, 1, 3, quarter, "+me", 0, 3, 6, 9)
	m.add(47, 1, 3, quarter, "+gfx", 0, 3, 6, 9)
	m.add(35, 2, 6, half, "+gfx", 0, 6)
	m.add(32, 4, 12, all, "+gfx", 0)
	m.add(67, 1, 3, quarter, "-me", 0, 3, 6, 9)
	m.add(66, 2, 6, half, "-me", 0, 6)
	m.add(65, 1, 3, quarter, "+me.all", 0, 3, 6, 9)
	m.add(64, 2, 6, half, "+me.all", 0, 6)
	return m
}

func (m *Model) add(id uint32, computeSlices, span int, memoryMiB int64, suffix string, starts ...int) {
	p := Profile{
		ID: id, Name: ProfileName(computeSlices, memoryMiB, m.MemoryMiB) + suffix,
		Slices: computeSlices, Span: span, Starts: starts, MemoryMiB: memoryMiB, MaxCount: len(starts),
	}
	if p.Media() {
		p.MaxCount = 1
	}
	m.Profiles = append(m.Profiles, p)
}

// Arrange finds places for a layout such as 3g+2g+1g+1g, in the order written.
// An item may also be a profile name without a suffix.
func (m Model) Arrange(layout string) ([]Place, error) {
	var wanted []Profile
	for item := range strings.SplitSeq(strings.ToLower(layout), "+") {
		i := slices.IndexFunc(m.Profiles, func(p Profile) bool { return p.Name == item || strings.HasPrefix(p.Name, item+".") })
		if i < 0 {
			return nil, fmt.Errorf("the %s has no profile %q; write a layout such as 2g+1g+1g", m.Name, item)
		}
		wanted = append(wanted, m.Profiles[i])
	}
	places, ok := arrange(wanted, 0)
	if !ok {
		return nil, fmt.Errorf("%s does not fit on one %s; leave an instance out", layout, m.Name)
	}
	return places, nil
}

func arrange(wanted []Profile, used Mask) ([]Place, bool) {
	if len(wanted) == 0 {
		return nil, true
	}
	for _, start := range wanted[0].Starts {
		if at := wanted[0].At(start); at.Mask()&used == 0 {
			if rest, ok := arrange(wanted[1:], used|at.Mask()); ok {
				return append([]Place{at}, rest...), true
			}
		}
	}
	return nil, false
}
