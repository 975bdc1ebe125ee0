package launch

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"basalt/pkg/job"
)

// The bounds of kept output on a large disk. roomOn lowers them for a small one.
const (
	maxPerUser   = 1 << 30
	maxReserve   = 512 << 20
	maxKeptFiles = 10000 // of one user
)

const (
	// HostsSuffix ends the name of a file that each run has in its owner's directory, and only while it runs.
	HostsSuffix = ".hosts"
	keptSuffix  = ".out"
	// removedFile holds the highest ID of a job whose kept output has been removed.
	removedFile = "removed"
	keepAll     = "Submit with -o FILE to keep all of it."
	blockSize   = 512 // of Stat_t.Blocks
)

// JobName returns what the names of a job's files begin with.
func JobName(key job.Key) string { return strings.TrimSuffix(job.RunID{Key: key}.String(), ".0") }

// KeptName returns the name of the file for the output of a job without -o.
func KeptName(key job.Key) string { return JobName(key) + keptSuffix }

// room is what the daemons' disk has for jobs' output, in bytes.
type room struct {
	perJob, perUser int64
	reserve         int64 // which stays free for the daemons
	free            int64
}

func roomOn(dir string) room {
	size, free := int64(1<<50), int64(1<<50) // for a file system that does not say
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) == nil && disk.Blocks > 0 {
		size, free = int64(disk.Blocks)*disk.Bsize, int64(disk.Bavail)*disk.Bsize
	}
	perUser := min(maxPerUser, size/16)
	return room{perJob: perUser / 4, perUser: perUser, reserve: min(maxReserve, size/4), free: free}
}

func (r room) isShort() bool { return r.free < r.reserve }

// step is how much a job may add before the room is judged again.
func (r room) step() int64 { return r.perJob / 32 }

func inUnits(bytes int64) string {
	if bytes >= 16<<20 {
		return fmt.Sprint(bytes>>20, " MiB")
	}
	return fmt.Sprint(bytes>>10, " KiB")
}

// Shortage says why the host must take no job for want of room, or is empty.
func (s *Spool) Shortage() string {
	room := roomOn(s.users)
	if !room.isShort() {
		return ""
	}
	return fmt.Sprintf("%s: no space left on device but the last %s, which the daemons need; free some", s.users, inUnits(room.reserve))
}

// keptFile is the kept output of a job that has ended.
type keptFile struct {
	name  string
	space int64
	at    int64
}

// listKept returns the files of the jobs that have ended, and the space of those that run too.
func listKept(dir string) (ended []keptFile, total int64) {
	entries, _ := os.ReadDir(dir) // what cannot be listed cannot be trimmed
	running := map[string]bool{}
	for _, entry := range entries {
		if name, _, _ := strings.Cut(entry.Name(), "."); strings.HasSuffix(entry.Name(), HostsSuffix) {
			running[name] = true
		}
	}
	for _, entry := range entries {
		name, isKept := strings.CutSuffix(entry.Name(), keptSuffix)
		var stat syscall.Stat_t
		if !isKept || !entry.Type().IsRegular() || syscall.Lstat(filepath.Join(dir, entry.Name()), &stat) != nil {
			continue
		}
		total += stat.Blocks * blockSize
		if !running[name] {
			ended = append(ended, keptFile{entry.Name(), stat.Blocks * blockSize, stat.Mtim.Nano()})
		}
	}
	return ended, total
}

// makeRoom brings a user's kept output within its bounds, as far as jobs have ended, and returns its space.
// The largest files are cut short first, and the oldest are removed only if there are too many.
func (a Account) makeRoom(dir string, room room) (total int64) {
	_ = a.do(func() error { // with the owner's rights, since the owner can leave links here
		var ended []keptFile
		ended, total = listKept(dir)
		slices.SortFunc(ended, func(a, b keptFile) int { return cmp.Compare(a.at, b.at) })
		if excess := len(ended) - int(min(maxKeptFiles, room.perUser>>14)); excess > 0 {
			total -= removeKept(dir, ended[:excess])
			ended = ended[excess:]
		}
		if total <= room.perUser {
			return nil
		}
		slices.SortStableFunc(ended, func(a, b keptFile) int { return cmp.Compare(b.space, a.space) })
		for _, file := range ended {
			if total > room.perUser-room.perJob/2 {
				total -= shorten(dir, file, room)
			}
		}
		return nil
	})
	return total
}

// shorten leaves the start and the end of a file, and returns the space that this frees.
func shorten(dir string, kept keptFile, room room) int64 {
	file, err := os.OpenFile(filepath.Join(dir, kept.name), os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0
	}
	defer file.Close()
	const shortened = 4 << 10
	size, _ := file.Seek(0, io.SeekEnd)
	tail := make([]byte, leastKept)
	if _, err := file.ReadAt(tail, size-leastKept); err != nil || size <= shortened || file.Truncate(leastKept) != nil {
		return 0
	}
	note := fmt.Sprintf("\n[Basalt: the output was cut here to make room, since one user's jobs may keep %s on this host. %s]\n",
		inUnits(room.perUser), keepAll)
	_, _ = file.WriteAt(append([]byte(note), tail...), leastKept) // it fits in the block that the file has
	return kept.space - shortened
}

// idOf reads the job's ID at the start of a name.
func idOf(name string) uint64 {
	id, _ := strconv.ParseUint(name[:len(name)-len(strings.TrimLeft(name, "0123456789"))], 10, 64)
	return id
}

func removeKept(dir string, files []keptFile) (freed int64) {
	highest := lastRemoved(dir)
	for _, file := range files {
		if syscall.Unlink(filepath.Join(dir, file.name)) == nil {
			freed += file.space
			highest = max(highest, idOf(file.name))
		}
	}
	_ = writeOwn(filepath.Join(dir, removedFile), os.O_TRUNC, 0o600, fmt.Append(nil, highest)) // it only words a note
	return freed
}

func lastRemoved(dir string) uint64 {
	file, err := openPlain(filepath.Join(dir, removedFile))
	if err != nil {
		return 0
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, 20))
	return idOf(string(content))
}

// Missing returns what to show in place of output that has no file. That is nothing if the file was empty.
func (s *Spool) Missing(account Account, path string) (note string) {
	dir := s.userDir(account.UID)
	if filepath.Dir(path) != dir {
		return ""
	}
	_ = account.do(func() error {
		if idOf(filepath.Base(path)) <= lastRemoved(dir) {
			note = "[Basalt: any output of this job has been removed, since its owner kept too many on this host. " + keepAll + "]\n"
		}
		return nil
	})
	return note
}

// trimKept bounds the kept output of each user of whom a job has come or gone since the last time.
func (s *Spool) trimKept() {
	const noGroup = 65534
	entries, _ := os.ReadDir(s.users) // the next job will say what is wrong
	for _, entry := range entries {
		uid, notID := strconv.ParseUint(entry.Name(), 10, 32)
		info, err := entry.Info()
		if notID != nil || err != nil || info.ModTime().Equal(s.trimmed[entry.Name()]) {
			continue
		}
		s.trimmed[entry.Name()] = info.ModTime()
		Account{UID: uint32(uid), GID: noGroup}.makeRoom(s.userDir(uint32(uid)), roomOn(s.users))
	}
}
