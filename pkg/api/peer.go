package api

import (
	"cmp"
	"syscall"
)

// Peer asks the kernel who is at the other end of a Unix socket.
func Peer(conn syscall.Conn) (syscall.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return syscall.Ucred{}, err
	}
	var peer *syscall.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err := cmp.Or(controlErr, err); err != nil {
		return syscall.Ucred{}, err
	}
	return *peer, nil
}

// PeerUID returns only the user of Peer.
func PeerUID(conn syscall.Conn) (uint32, error) {
	peer, err := Peer(conn)
	return peer.Uid, err
}
