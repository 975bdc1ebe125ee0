package launch

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// The descriptors that res inherits.
const (
	controlFD = 3 + iota
	spoolFD
)

// Main is the program res. It looks after one run at a time, and ends once it is
// idle and its lim has gone. Its first thread must be locked to the main goroutine.
func Main() error {
	if len(os.Args) > 3 && os.Args[1] == limitsArg {
		return execWithLimits(os.Args[2], os.Args[3:])
	}
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	// A signal that is caught here, even one that was ignored, is at its default in the job.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	if err := errors.Join(SealDescriptors(), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)); err != nil {
		return err
	}
	// The first thread stands for the whole process, so it waits here and is never a job's.
	ended := make(chan error)
	go func() { ended <- superviseEach(children) }()
	return <-ended
}

func superviseEach(children <-chan os.Signal) error {
	forker := newThread()
	for {
		journal, socket, err := receiveRun()
		if err != nil || journal == nil {
			return err
		}
		listener, err := net.FileListener(socket)
		if socket.Close(); err != nil {
			return err
		}
		if err := supervise(journal, listener, children, &forker); err != nil {
			return err
		}
	}
}

// receiveRun waits for a run's journal and socket. It returns neither if lim has gone.
func receiveRun() (journal, socket *os.File, err error) {
	rights := make([]byte, unix.CmsgSpace(2*4))
	n, size, _, _, err := unix.Recvmsg(controlFD, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	switch {
	case errors.Is(err, syscall.EINTR):
		return receiveRun()
	case err != nil:
		return nil, nil, fmt.Errorf("only lim starts this program: %w", err)
	case n == 0:
		return nil, nil, nil
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:size]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 2 {
			return os.NewFile(uintptr(fds[0]), "journal"), os.NewFile(uintptr(fds[1]), "socket"), nil
		}
	}
	return nil, nil, errors.New("a run came without its descriptors")
}

// SealDescriptors keeps all that this process inherited, but for the standard three, from its children.
func SealDescriptors() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}
