package master

import (
	"sync"
	"time"

	"basalt/pkg/host"
)

// unknownAfter is how long a host may be silent before its jobs show as UNKWN.
const unknownAfter = time.Minute

// presence is what the leader knows of the hosts besides the state.
type presence struct {
	began time.Time

	mu    sync.RWMutex
	links map[string]*link
	news  map[string]news
}

// news is the latest from one host.
type news struct {
	up        bool // its first report is committed
	lostAt    time.Time
	inventory *host.Inventory // as reported, with the instances that the state leaves out
	load      *host.Load
}

func newPresence() *presence {
	return &presence{began: time.Now(), links: map[string]*link{}, news: map[string]news{}}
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

func (p *presence) up(name string) bool { return p.of(name).up }

func (p *presence) silent(name string) bool {
	n := p.of(name)
	return !n.up && min(time.Since(p.began), time.Since(n.lostAt)) > unknownAfter
}

// attach makes l its host's only link. An earlier one has wholly ended when it returns.
func (p *presence) attach(l *link) (detach func()) {
	p.mu.Lock()
	earlier := p.links[l.host]
	p.links[l.host] = l
	p.mu.Unlock()
	if earlier != nil {
		earlier.session.Close()
		<-earlier.detached
	}
	return func() {
		defer close(l.detached)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.links[l.host] == l {
			delete(p.links, l.host)
		}
		if p.news[l.host].up {
			p.news[l.host] = news{lostAt: time.Now()}
		}
	}
}

func (p *presence) wake(names []string) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, name := range names {
		if l := p.links[name]; l != nil {
			l.due.Ring()
		}
	}
}
