package master

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"basalt/pkg/codec"
	"basalt/pkg/disk"
	"basalt/pkg/trust"
)

// A foundation is the epoch of the latest basalt recover, or 0. Logs of different foundations have
// parted ways, so masters speak only within their own, and one that hears of a later one starts afresh.
func (m *master) foundationFile() string { return filepath.Join(m.dirs.Local, "foundation") }

// writeFoundation writes it twice, since a flipped bit that raised it would make all other masters start afresh.
func (m *master) writeFoundation(foundation uint32) error {
	return disk.Replace(m.foundationFile(), fmt.Appendln(nil, foundation, foundation), 0o600)
}

// readFoundation takes the lower of two that differ. If that is wrong, this master starts afresh from the others.
func (m *master) readFoundation() (foundation uint32, err error) {
	content, err := os.ReadFile(m.foundationFile())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	var again uint32
	if n, _ := fmt.Sscan(string(content), &foundation, &again); n == 2 {
		foundation = min(foundation, again)
	}
	return foundation, nil
}

var errOtherFoundation = errors.New("it has yet to join the recovered cluster")

// supersededError ends a master whose cluster has been recovered without it.
type supersededError struct{ foundation uint32 }

func (supersededError) Error() string { return "the cluster has been recovered on another master" }

func (m *master) compareFoundations(conn net.Conn) error {
	var theirs uint32
	switch err := codec.Read(conn, maxGreeting, &theirs); {
	case err != nil:
		return err
	case theirs > m.foundation:
		m.stop(supersededError{theirs})
		fallthrough
	case theirs < m.foundation:
		return errOtherFoundation
	}
	return nil
}

func (m *master) dialPeer(ctx context.Context, name string, protocol trust.Protocol) (net.Conn, error) {
	conn, err := m.keys.Dial(ctx, name, m.addressOf(name), protocol)
	if err != nil {
		return nil, err
	} else if err := codec.Write(conn, m.foundation); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// setAside renames some of a master's directories, which nothing reads again.
func (m *master) setAside(names ...string) error {
	suffix := time.Now().Format(".before-20060102-150405.000")
	for _, name := range names {
		dir := filepath.Join(m.dirs.Local, name)
		if err := os.Rename(dir, dir+suffix); err == nil {
			slog.Warn("set aside; remove it once all is well", "directory", dir+suffix)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return disk.Sync(m.dirs.Local)
}
