package master

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/state"
	"basalt/pkg/text"
)

// surveyor sums up one host after another.
type surveyor struct {
	*viewer
	api.GPUSurvey
	models map[string]*model
	kept   map[string][]keptPlace // by GPU
	blocks []api.Block
}

// model is the sums of one GPU model, and its geometry.
type model struct {
	api.ModelSum
	slices int
	places []mig.Place
	names  []string // of their profiles
	usable mig.Mask // the memory slices that have a compute slice of their own
}

type keptPlace struct {
	mask mig.Mask
	job  job.Key
}

func survey(c *call, q api.SurveyQuery) (api.GPUSurvey, error) {
	if err := checkSize("text to match", "", len(q.Match), admit.MaxText); err != nil {
		return api.GPUSurvey{}, err
	}
	s := &surveyor{viewer: c.viewer(), models: map[string]*model{}, kept: map[string][]keptPlace{}}
	s.Users = map[string]int{}
	keptSlots, matches := s.noteReservations(), matcher(q.Match)
	for stored := range c.view.Hosts() {
		if !stored.Conf.Server {
			continue
		}
		h := c.describeHost(stored)
		h.Used.Total += keptSlots[stored.Name]
		s.hideHolders(&h)
		cards := h.Cards()
		sum := s.sumHost(&h, cards)
		if s.Hosts = append(s.Hosts, sum); !concerns(sum, q.Only) || !matches(&h) {
			continue
		} else if s.Matched++; s.Matched > q.Skip && (q.Limit == 0 || len(s.Drawn) < q.Limit) {
			s.Drawn = append(s.Drawn, s.drawHost(&h, sum, cards))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.models)) {
		s.Models = append(s.Models, s.models[name].ModelSum)
	}
	if q.Waits {
		s.Waits = map[string]job.Time{}
		for _, j := range c.view.Buckets() {
			s.Waits[j.Spec.Queue] = min(cmp.Or(s.Waits[j.Spec.Queue], j.SubmittedAt), j.SubmittedAt)
		}
	}
	return s.GPUSurvey, nil
}

func (s *surveyor) noteReservations() (slots map[string]int) {
	slots = map[string]int{}
	for _, r := range s.reservations() {
		for _, held := range r.Held {
			slots[held.Host] += held.Tasks
			for _, grant := range held.Grants {
				s.kept[grant.GPU] = append(s.kept[grant.GPU], keptPlace{cmp.Or(grant.Place, &mig.Place{Span: api.WholeSpan}).Mask(), r.Job.Key()})
			}
		}
	}
	return slots
}

func concerns(h api.HostSum, only api.Concern) bool {
	return only == "" || only == api.WithTrouble && h.Trouble || only == api.WithIdle && h.Slices.Idle > 0 || only == api.WithStranded && h.Slices.Stranded > 0
}

func matcher(wanted string) func(*api.HostInfo) bool {
	lower := strings.ToLower(wanted)
	has := func(s string) bool { return strings.Contains(strings.ToLower(s), lower) }
	target, _ := job.ParseTarget(wanted) // what is no ID matches no job
	return func(h *api.HostInfo) bool {
		return has(h.Conf.Name) || h.Inventory != nil && slices.ContainsFunc(h.Inventory.GPUs, func(g host.GPU) bool { return has(g.Model) }) ||
			slices.ContainsFunc(h.Holds, func(hold api.Hold) bool { return hold.User == wanted || target.ID != 0 && isTarget(target, hold.Job) })
	}
}

func hostProblem(h *api.HostInfo) string {
	switch {
	case h.Reboot.Stage == host.Failed:
		return "its reboot has failed: " + h.Reboot.Trouble
	case h.Reboot.Stage.Closes():
		return strings.TrimSuffix("closed for a reboot: "+h.Reboot.Reason, ": ")
	case !h.Up:
		return "its lim does not answer"
	case h.Closed:
		return strings.TrimSuffix("closed by an administrator: "+h.Comment, ": ")
	case h.Inventory == nil:
		return ""
	case h.Inventory.Fault == "" && h.Inventory.GPUsAmiss:
		return "missing GPUs: " + h.Inventory.WhyNoGPUs
	}
	return h.Inventory.Fault
}

func (s *surveyor) sumHost(h *api.HostInfo, cards []api.Card) api.HostSum {
	sum := api.HostSum{Name: h.Conf.Name, Status: h.Status(), Trouble: hostProblem(h) != "", Slots: h.Slots, UsedSlots: h.Used.Total}
	for _, card := range cards {
		m, status := s.modelOf(card), card.Status()
		var free mig.Mask
		counted := s.eachBlock(card, sum.Status, func(b api.Block, is api.SliceState, count int) {
			switch {
			case is == api.SliceUsed:
				for i, hold := range b.Holds { // those who share it have equal parts
					s.Users[hold.User] += (count + i) / len(b.Holds)
				}
			case !card.Sliced(), is != api.SliceIdle && is != api.SliceSpare:
			case s.policy().ManageMIG:
				free |= b.Mask()
			case is == api.SliceIdle:
				m.Room[mig.Find(card.Profiles, b.Profile).Name]++
			}
		})
		if !card.Sliced() {
			m.Room["whole"] += min(counted.Idle, 1)
		}
		for i := 0; i < len(m.places) && card.Sliced() && s.policy().ManageMIG; i++ {
			if m.places[i].Mask()&^free == 0 {
				m.Room[m.names[i]]++
			} else if _, listed := m.Room[m.names[i]]; !listed {
				m.Room[m.names[i]] = 0
			}
		}
		m.GPUs[status]++
		m.Slices.Add(counted)
		sum.Slices.Add(counted)
		sum.Trouble = sum.Trouble || status != api.GPUOK
	}
	s.Slices.Add(sum.Slices)
	return sum
}

func (s *surveyor) modelOf(card api.Card) *model {
	m := s.models[card.Model]
	if m == nil {
		m = &model{ModelSum: api.ModelSum{Model: card.Model, GPUs: map[api.GPUStatus]int{}, Room: map[string]int{}}}
		s.models[card.Model] = m
	}
	if m.places == nil && card.Sliced() {
		m.places, m.slices = mig.UsualPlaces(card.Profiles), slices.MaxFunc(card.Profiles, func(a, b mig.Profile) int { return a.Slices - b.Slices }).Slices
		for _, at := range m.places {
			if m.names = append(m.names, mig.Find(card.Profiles, at.Profile).Name); at.Slices == 1 {
				m.usable |= 1 << at.Start
			}
		}
	}
	return m
}

// eachBlock judges a GPU's blocks, and counts its compute slices. Those that no block accounts for have lost their memory to a neighbour.
func (s *surveyor) eachBlock(card api.Card, on api.HostStatus, visit func(_ api.Block, is api.SliceState, count int)) (sum api.Slices) {
	m, full := s.modelOf(card), on == api.HostFull || on == api.HostExclusive
	total := m.slices
	if !card.Sliced() {
		total = state.SlicesPerGPU
	}
	s.blocks = card.Blocks(s.blocks[:0])
	for _, b := range s.blocks {
		count, fixed := b.Slices, card.Sliced() && !s.policy().ManageMIG
		if !card.Sliced() {
			count = total
		} else if len(b.Holds) == 0 && (!fixed || count == 0) {
			count = bits.OnesCount16(uint16(b.Mask() & m.usable))
		}
		is, counter := api.SliceIdle, &sum.Idle
		switch {
		case len(b.Holds) > 0:
			is, counter = api.SliceUsed, &sum.Used
		case b.Broken || card.Closed() || on != api.HostOK && !full:
			is, counter = api.SliceUnavailable, &sum.Unavailable
		case s.keptFor(card, b) != nil:
			is, counter = api.SliceReserved, &sum.Reserved
		case count == 0:
			is = api.SliceSpare
		case full || fixed && b.Slices == 0:
			is, counter = api.SliceStranded, &sum.Stranded
		}
		*counter += count
		visit(b, is, count)
	}
	if lost := max(total-sum.Total(), 0); card.Closed() || !card.Up {
		sum.Unavailable += lost
	} else {
		sum.Stranded += lost
	}
	return sum
}

func (s *surveyor) keptFor(card api.Card, b api.Block) *job.Key {
	for i, kept := range s.kept[card.UUID] {
		if kept.mask&b.Mask() != 0 {
			return &s.kept[card.UUID][i].job
		}
	}
	return nil
}

func (s *surveyor) drawHost(h *api.HostInfo, sum api.HostSum, cards []api.Card) api.HostMap {
	drawn := api.HostMap{Host: sum, Problem: text.Printable(hostProblem(h))}
	for _, card := range cards {
		load := h.Load.GPU(card.UUID)
		g := api.GPUMap{
			Index: card.Index, UUID: card.UUID, Model: card.Model, Status: card.Status(), Problem: text.Printable(card.Problem()), MIG: card.Sliced(), Simulated: card.Simulated,
			MemoryMiB: card.MemoryMiB, UsedMiB: api.Known(load.UsedMiB), Percent: api.Known(load.Percent), Celsius: api.Known(load.Celsius),
		}
		g.Slices = s.eachBlock(card, sum.Status, func(b api.Block, is api.SliceState, _ int) {
			block := api.BlockMap{Start: b.Start, Span: b.Span, State: is}
			if b.Slices > 0 {
				block.Profile = mig.Find(card.Profiles, b.Profile).Name
			}
			for _, hold := range b.Holds {
				block.Jobs = append(block.Jobs, s.holder(hold.Job, job.GPUUsage{Host: sum.Name, GPU: card.Index, Profile: block.Profile}))
			}
			if is == api.SliceReserved {
				block.Jobs = append(block.Jobs, s.holder(*s.keptFor(card, b), job.GPUUsage{}))
			}
			g.Blocks = append(g.Blocks, block)
		})
		drawn.GPUs = append(drawn.GPUs, g)
	}
	return drawn
}

// holder describes a job with its use of one place.
func (s *surveyor) holder(key job.Key, place job.GPUUsage) api.Holder {
	if key.ID == 0 || s.sightOf(key) == conf.Hidden {
		return api.Holder{User: api.Hidden, Name: api.Hidden, Status: job.Unknown}
	}
	info := s.describeJob(s.view.Job(key), api.Whole)
	h := api.Holder{Job: key.String(), User: info.Job.Spec.User, Name: text.Printable(text.Shorten(info.Job.Name())), Status: info.Status}
	for _, used := range cmp.Or(info.Usage, &job.Usage{}).GPUs {
		if used.Host == place.Host && used.GPU == place.GPU && used.Profile == place.Profile {
			h.Percent, h.PeakMiB = api.Mean(used.Compute), api.Known(used.PeakMiB)
		}
	}
	return h
}
