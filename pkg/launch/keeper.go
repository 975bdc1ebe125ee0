package launch

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// leastKept is what any job may keep, at the start of its output and again at the end.
	leastKept = 1500
	// unsurveyed is how much a job may keep before its owner's other files are counted.
	unsurveyed = 256 << 10
	// maxTail is how much is kept of the end of output that has passed the limit for a job.
	maxTail = 64 << 10
	// maxInPipe is the most that a user can make a pipe hold.
	maxInPipe = 1 << 20
)

// keeper copies a job's output from a pipe to a file on the daemons' disk, as far as there is room for it.
// It goes on reading after that, so the job neither waits nor fails.
type keeper struct {
	account Account
	userDir string
	file    *os.File
	pipe    *os.File // the end that res reads
	pipeFD  int
	inlet   *os.File // the job's end
	stopped chan struct{}

	size, allowed int64 // of the file, and what it may reach before the room is looked at again
	cut           bool
	note          string // that the file has not taken yet
	dropped       int64
	tail          []byte
	tailSize      int
}

// keep returns nil for a file that a link has put elsewhere. res writes as root, so it must write only to the user's own.
func (p *Plan) keep(file *os.File) (*keeper, error) {
	var own, dir syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &own) != nil || syscall.Stat(p.UserDir, &dir) != nil ||
		own.Mode&syscall.S_IFMT != syscall.S_IFREG || own.Uid != p.Account.UID || own.Dev != dir.Dev {
		return nil, nil
	}
	// Only res's end is polled, which saves every job the calls of os.Pipe.
	var ends [2]int
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC); err != nil {
		return nil, err
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK) // it cannot fail on a pipe
	pipe, inlet := os.NewFile(uintptr(ends[0]), "output"), os.NewFile(uintptr(ends[1]), "output")
	k := &keeper{
		account: p.Account, userDir: p.UserDir, file: file, pipe: pipe, inlet: inlet, stopped: make(chan struct{}),
		pipeFD: ends[0], size: own.Size, allowed: own.Size + leastKept,
	}
	go func() {
		defer close(k.stopped)
		k.copy()
	}()
	return k, nil
}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// copy goes on until finish interrupts it, and then takes what is left in the pipe.
// It does not wait for the pipe's end, which a process outside the job may have been handed.
func (k *keeper) copy() {
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	for {
		n, err := k.pipe.Read(buffer[:])
		if err != nil {
			break
		}
		k.take(buffer[:n])
	}
	for left := maxInPipe; left > 0; {
		n, _ := syscall.Read(k.pipeFD, buffer[:])
		if n <= 0 {
			return
		}
		k.take(buffer[:n])
		left -= n
	}
}

func (k *keeper) take(rest []byte) {
	for len(rest) > 0 && !k.cut {
		if k.size >= k.allowed {
			k.extend()
			continue
		}
		n, err := k.file.Write(rest[:min(int64(len(rest)), k.allowed-k.size)])
		k.size += int64(n)
		rest = rest[n:]
		if err != nil {
			k.cutOff(leastKept, "the host's disk did not take it")
		}
	}
	k.dropped += int64(len(rest))
	k.tail = append(k.tail, rest...)
	if len(k.tail) > 2*k.tailSize {
		k.tail = append(k.tail[:0], k.tail[len(k.tail)-k.tailSize:]...)
	}
}

// extend allows a little more, or cuts the output off. The steps are small, since other jobs take theirs unseen.
func (k *keeper) extend() {
	room := roomOn(k.userDir)
	step := room.step()
	first := min(unsurveyed, step)
	switch {
	case k.size >= room.perJob:
		k.cutOff(int(min(maxTail, max(step, leastKept))), "a job may keep "+inUnits(room.perJob)+" on this host")
	case room.isShort():
		k.cutOff(leastKept, "the host's disk is nearly full")
	case k.size < first:
		k.allowed = first
	case k.account.makeRoom(k.userDir, room) > room.perUser:
		k.cutOff(leastKept, "one user's jobs may keep "+inUnits(room.perUser)+" on this host")
	default:
		k.allowed = min(k.size+step, room.perJob)
	}
}

func (k *keeper) cutOff(tailSize int, why string) {
	k.cut, k.tailSize = true, tailSize
	k.note = "\n[Basalt: the output is cut here, since " + why + ". Its end follows when the job ends. " + keepAll + "]\n"
	if _, err := k.file.WriteString(k.note); err == nil {
		k.note = ""
	}
}

// finish completes the file, once the job's processes are gone.
func (k *keeper) finish() {
	_ = k.pipe.SetReadDeadline(time.Unix(0, 1)) // the pipe is open, and is polled
	<-k.stopped
	k.pipe.Close()
	k.inlet.Close()
	if k.cut {
		tail := k.tail[max(len(k.tail)-k.tailSize, 0):]
		fmt.Fprintf(k.file, "%s[Basalt: %d bytes are left out.]\n%s", k.note, k.dropped-int64(len(tail)), tail)
	}
}
