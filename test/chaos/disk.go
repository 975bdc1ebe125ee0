package main

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// A node's disk is an ext4 file system in a file, so that it can be full, and so
// that the kernel, not this program, decides what a power cut loses.

const diskSize = 2 << 30

func (n *node) image() string { return "/run/" + n.name + ".disk" }

func (n *node) makeDisk() {
	check(errors.Join(os.WriteFile(n.image(), nil, 0o600), os.Truncate(n.image(), diskSize)))
	run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-N", "16384", "-J", "size=16", "-E", "lazy_itable_init=0", n.image())
	n.mountDisk()
}

// mountDisk turns off ext4's favour to programs that rename a file without syncing it.
func (n *node) mountDisk() {
	run("mount", "-n", "-t", "ext4", "-o", "loop,noatime,noauto_da_alloc", n.image(), n.dirs.Local)
}

func syncDisk(dir string) {
	file := must(os.Open(dir))
	defer file.Close()
	check(unix.Syncfs(int(file.Fd())))
}

// fillDisk takes all room, and any that comes free, for a while.
func (n *node) fillDisk(length time.Duration) {
	file := must(os.Create(filepath.Join(n.dirs.Local, "filler")))
	size := int64(0)
	for began := time.Now(); time.Since(began) < length; time.Sleep(10 * time.Millisecond) {
		n.wasFull.Store(new(time.Now()))
		var stat syscall.Statfs_t
		check(syscall.Statfs(n.dirs.Local, &stat))
		for piece := int64(stat.Bavail) * stat.Bsize; piece >= stat.Bsize; {
			if syscall.Fallocate(int(file.Fd()), 0, size, piece) == nil {
				size += piece
			} else {
				piece /= 2
			}
		}
	}
	check(errors.Join(os.Remove(file.Name()), file.Close()))
	syncDisk(n.dirs.Local) // ext4 hands out freed blocks only after a commit
	n.wasFull.Store(new(time.Now()))
}

// version is a file's content at one time.
type version struct {
	inode   uint64
	born    unix.StatxTimestamp
	content []byte
}

func readVersion(path string) (v version, err error) {
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &stat); err != nil {
		return v, err
	}
	content, err := os.ReadFile(path)
	return version{stat.Ino, stat.Btime, content}, err
}

// loseUnsynced drops all that had not reached the disk when the node went off.
func (n *node) loseUnsynced() {
	const shutDown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	dir := must(os.Open(n.dirs.Local))
	check(errors.Join(unix.IoctlSetPointerInt(int(dir.Fd()), shutDown, withoutFlush), dir.Close()))
	check(eventually(10*time.Second, func() error { return syscall.Unmount(n.dirs.Local, 0) }))
	n.mountDisk()
}

// tearUnsynced lets some of what had not been synced reach the disk. It returns the files that are torn.
func (n *node) tearUnsynced(random *rand.Rand) (torn []string) {
	written := map[string]version{}
	check(filepath.WalkDir(n.dirs.Local, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			written[path], err = readVersion(path)
		}
		return err
	}))
	n.loseUnsynced()
	for path, before := range written {
		after, err := readVersion(path)
		if err == nil && after.inode == before.inode && after.born == before.born && !bytes.Equal(after.content, before.content) {
			tear(path, after.content, before.content, random)
			torn = append(torn, path)
		}
	}
	return torn
}

// tearNextWrites tears what a master would have written next to the files that it syncs at once, where a kill hardly ever lands.
func (n *node) tearNextWrites(random *rand.Rand) (torn []string) {
	torn, _ = filepath.Glob(filepath.Join(n.dirs.Local, "raft", "log.db")) // a master that lost its disk may have none yet
	for _, log := range torn {
		tearNextCommit(log, random)
	}
	path, kept := n.acct()
	for _, other := range n.masters() {
		// All masters write the same lines, so one that has gone on shows the next.
		if _, ahead := other.acct(); len(kept) > 0 && len(ahead) > len(kept) && bytes.HasPrefix(ahead, kept) {
			tear(path, kept, ahead[:min(len(ahead), len(kept)+8*sector)], random)
			return append(torn, path)
		}
	}
	return torn
}

// acct returns a master's lsb.acct, which is empty if it cannot be read.
func (n *node) acct() (path string, content []byte) {
	paths, _ := filepath.Glob(filepath.Join(n.dirs.Local, "share", "*", "logdir", "lsb.acct"))
	path = strings.Join(paths, "")
	content, _ = os.ReadFile(path)
	return path, content
}

const sector = 512

// tear gives a file some of the sectors that it lost, and a length between the two.
func tear(path string, kept, written []byte, random *rand.Rand) {
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer file.Close()
	if len(written) > len(kept) {
		written = written[:len(kept)+1+random.IntN(len(written)-len(kept))]
		check(file.Truncate(int64(len(written))))
	}
	inOrder := random.IntN(2) == 0
	for at := 0; at < len(written); at += sector {
		piece := written[at:min(at+sector, len(written))]
		if !bytes.HasPrefix(kept[min(at, len(kept)):], piece) && (inOrder || random.IntN(2) == 0) {
			must(file.WriteAt(piece, int64(at)))
		}
	}
}

// tearNextCommit spoils what bbolt's next commit would write: new pages, and the older of its two headers.
func tearNextCommit(path string, random *rand.Rand) {
	db := must(bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true}))
	page, tx := int64(db.Info().PageSize), must(db.Begin(false))
	offsets := []int64{int64(tx.ID()+1) % 2 * page, tx.Size(), tx.Size() + 2*page}
	check(errors.Join(tx.Rollback(), db.Close()))
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer file.Close()
	for _, offset := range offsets {
		rubbish := make([]byte, sector)
		for i := range rubbish {
			rubbish[i] = byte(random.Uint32())
		}
		must(file.WriteAt(rubbish, offset))
	}
}

// kindOfFile names a file without what is its own.
func kindOfFile(path string) string {
	if strings.HasSuffix(path, journalSuffix) {
		return "a run's journal"
	} else if strings.Contains(path, "/users/") {
		return "a job's file"
	}
	return filepath.Base(path)
}
