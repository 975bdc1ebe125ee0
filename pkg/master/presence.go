package master

import (
	"sync"
	"time"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// presence is what the leader knows of the hosts besides the state.
type presence struct {
	began        time.Time
	unknownAfter time.Duration // how long a host may be silent before its jobs show as UNKWN

	mu    sync.RWMutex
	links map[string]*link
	news  map[string]news
}

// news is the latest from one host.
type news struct {
	load      *host.Load // nil unless its first report is committed and its link stands. It lacks the GPUs
	lostAt    time.Time
	inventory *host.Inventory // as reported, with the instances that the state leaves out
	readings  *readings
	address   string // for streams
	life      uint64 // of its lim, for tickets
}

func newPresence(unknownAfter time.Duration) *presence {
	return &presence{began: time.Now(), unknownAfter: unknownAfter, links: map[string]*link{}, news: map[string]news{}}
}

func (p *presence) of(name string) news {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.news[name]
}

func (p *presence) update(name string, change func(*news)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.news[name]
	change(&n)
	p.news[name] = n
}

func (p *presence) load(name string) *host.Load { return p.of(name).load }

func (p *presence) wholeLoad(name string) *host.Load { return p.of(name).wholeLoad() }

func (p *presence) silent(name string) bool {
	n := p.of(name)
	return n.load == nil && min(time.Since(p.began), time.Since(n.lostAt)) > p.unknownAfter
}

// unknown reports whether a run waits on a silent host.
func (p *presence) unknown(a *job.Allocation) bool {
	for _, share := range a.Shares {
		if !share.Over && p.silent(share.Host) {
			return true
		}
	}
	return false
}

// usage adds up what a running job uses on its hosts, or returns nil if none has said.
func (p *presence) usage(j *job.Job) (total *job.Usage) {
	for _, share := range j.Allocation.Shares {
		for _, used := range p.of(share.Host).usage() {
			if used.Run == j.RunID() && total == nil {
				total = &used.Usage
			} else if used.Run == j.RunID() {
				*total = total.Add(used.Usage)
			}
		}
	}
	return total
}

func (p *presence) link(name string) *link {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.links[name]
}

// attach makes l its host's only link. An earlier one has wholly ended when it returns.
func (p *presence) attach(l *link) (detach func()) {
	p.mu.Lock()
	earlier := p.links[l.peer.Name]
	p.links[l.peer.Name] = l
	p.mu.Unlock()
	if earlier != nil {
		earlier.conn.Close()
		<-earlier.detached
	}
	return func() {
		defer close(l.detached)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.links[l.peer.Name] == l {
			delete(p.links, l.peer.Name)
		}
		if p.news[l.peer.Name].load != nil {
			p.news[l.peer.Name] = news{lostAt: time.Now()}
		}
	}
}

func (p *presence) wake(names []string) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	links := make([]*link, len(names))
	for i, name := range names {
		links[i] = p.links[name]
	}
	wake(links...)
}
