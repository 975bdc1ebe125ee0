package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
)

// leader is the one master that this host obeys.
type leader struct {
	file string // remembers reign across restarts

	saving sync.Mutex

	refusal atomic.Pointer[api.Error] // of the latest welcome

	mu      sync.Mutex
	reign   api.Reign
	link    *daemon.HostLink
	ended   chan struct{}    // closed once nothing more comes of link
	ready   *daemon.HostLink // link, once the leader has this host's report
	readied chan struct{}    // closed when ready is next set
}

const reignFormat = "epoch %d term %d\n"

// load takes a file that a power cut has torn for none, since it is only a second guard.
func (l *leader) load(dirs conf.Dirs) {
	l.file, l.readied = filepath.Join(dirs.Local, "reign"), make(chan struct{})
	saved, _ := os.ReadFile(l.file)
	if _, err := fmt.Sscanf(string(saved), reignFormat, &l.reign.Epoch, &l.reign.Term); err != nil {
		l.reign = api.Reign{}
	}
}

// follow turns to a master, unless a later one has been obeyed. It returns once
// the link before has wholly ended, so that no order overtakes the first report.
func (l *leader) follow(link *daemon.HostLink, reign api.Reign) (done func(), err error) {
	l.mu.Lock()
	if reign.Before(l.reign) {
		defer l.mu.Unlock()
		return nil, fmt.Errorf("it leads in %+v, and this host has obeyed %+v", reign, l.reign)
	}
	if reign != l.reign {
		l.save(reign)
	}
	earlier, earlierEnded, ended := l.link, l.ended, make(chan struct{})
	l.reign, l.link, l.ended, l.ready = reign, link, ended, nil
	l.mu.Unlock()
	if earlier != nil {
		earlier.Cut()
		<-earlierEnded
	}
	return func() {
		defer close(ended)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.ready == link {
			l.ready = nil
		}
	}, nil
}

// save may fail on a full disk or wait on a hung one, which must not cut the host off.
// A master confirms that it leads before it welcomes a host, so this is a second guard.
func (l *leader) save(reign api.Reign) {
	if !l.saving.TryLock() {
		return
	}
	saved := make(chan struct{})
	go func() {
		defer close(saved)
		defer l.saving.Unlock()
		if os.WriteFile(l.file+".new", fmt.Appendf(nil, reignFormat, reign.Epoch, reign.Term), 0o600) == nil {
			_ = os.Rename(l.file+".new", l.file)
		}
	}()
	select {
	case <-saved:
	case <-time.After(time.Second):
	}
}

func (l *leader) markReady(link *daemon.HostLink) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.link == link && l.ready == nil {
		l.ready = link
		close(l.readied)
		l.readied = make(chan struct{})
	}
}

// await returns the link to the leader, or nil if there is none in time.
func (l *leader) await(patience time.Duration) *daemon.HostLink {
	for deadline := time.Now().Add(patience); ; {
		l.mu.Lock()
		link, readied := l.ready, l.readied
		l.mu.Unlock()
		if link != nil {
			return link
		}
		select {
		case <-readied:
		case <-time.After(time.Until(deadline)):
			return nil
		}
	}
}
