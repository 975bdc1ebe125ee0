package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/launch"
)

// Identify asks the host's name service, and so knows NIS and LDAP users. lim's
// own user may have no name, as in a container, and then goes by its number.
func Identify(uid uint32) (api.Caller, error) {
	caller := api.Caller{UID: uid, User: fmt.Sprint(uid)}
	found, err := user.LookupId(caller.User)
	if _, unknown := errors.AsType[user.UnknownUserIdError](err); unknown && int(uid) == os.Geteuid() {
		return caller, nil
	} else if err != nil {
		return caller, err
	}
	ids, err := found.GroupIds()
	for _, id := range ids {
		if group, err := user.LookupGroupId(id); err == nil {
			caller.Groups = append(caller.Groups, group.Name)
		}
	}
	caller.User = found.Username
	return caller, err
}

// nameLife is how long an answer of the name service is used. A busy workflow would otherwise ask it for every command.
const nameLife = 5 * time.Second

// cache remembers lookups that succeeded.
type cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]V
	since   time.Time
}

func (c *cache[K, V]) get(key K, lookup func(K) (V, error)) (V, error) {
	c.mu.Lock()
	if time.Since(c.since) > nameLife {
		c.entries, c.since = map[K]V{}, time.Now()
	}
	value, known := c.entries[key]
	c.mu.Unlock()
	if known {
		return value, nil
	}
	value, err := lookup(key)
	if err == nil {
		c.mu.Lock()
		c.entries[key] = value
		c.mu.Unlock()
	}
	return value, err
}

// account looks up who a job runs as. Nothing but the name comes from the order.
func (a *agent) account(name string, mayBeRoot bool) (launch.Account, error) {
	account, err := a.accounts.get(name, lookUpAccount)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		return account, userFailure{fmt.Errorf("%s has no user %s", a.settings.Host, name)}
	} else if err != nil {
		return account, err
	}
	switch own := os.Geteuid(); {
	case account.UID == 0 && !mayBeRoot:
		return account, userFailure{fmt.Errorf("%s runs no job as root, and there %s has user ID 0", a.settings.Host, name)}
	case account.UID == 0 && !a.allowsRoot():
		err := fmt.Errorf("%s runs no job as root; its lsf.conf needs LSF_ROOT_USER=Y", a.settings.Host)
		if a.policy.Load().RootJobs { // so other hosts may
			return account, userFailure{err}
		}
		return account, cannotRun{err}
	case own != 0 && own != int(account.UID):
		return account, userFailure{fmt.Errorf("%s runs no job of %s, since its lim is not root's", a.settings.Host, name)}
	}
	return account, nil
}

func lookUpAccount(name string) (launch.Account, error) {
	found, err := user.Lookup(name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown && name == strconv.Itoa(os.Geteuid()) {
		return launch.Account{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Home: "/"}, nil
	} else if err != nil {
		return launch.Account{}, err
	}
	groups, err := found.GroupIds()
	if err != nil {
		return launch.Account{}, err
	}
	var ids []uint32
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return launch.Account{}, err
		}
		ids = append(ids, uint32(id))
	}
	return launch.Account{UID: ids[0], GID: ids[1], Groups: ids[2:], Home: found.HomeDir}, nil
}

// allowsRoot follows the file, since badmin reconfig restarts no lim.
func (a *agent) allowsRoot() bool {
	return cmp.Or(a.current.get(a.settings.EnvDir), a.settings).Policy.RootJobs
}

// currentSettings parses lsf.conf again only if it, or a file that it includes, has changed.
type currentSettings struct {
	mu       sync.Mutex
	files    map[string][]byte
	settings *conf.Settings // nil if it cannot be read
}

func (c *currentSettings) get(envDir string) *conf.Settings {
	c.mu.Lock()
	defer c.mu.Unlock()
	same := c.settings != nil
	for path, before := range c.files {
		now, _ := os.ReadFile(path) // one that is missing counts as empty
		same = same && bytes.Equal(now, before)
	}
	if !same {
		c.files = map[string][]byte{}
		c.settings, _, _ = conf.ReadSettings(func(path string) (_ []byte, err error) {
			c.files[path], err = os.ReadFile(path)
			return c.files[path], err
		}, envDir)
	}
	return c.settings
}
