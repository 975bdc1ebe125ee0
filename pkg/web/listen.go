package web

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/daemon"
)

// Listen opens the port of a master that the other daemons reach at own: with TLS, or else on loopback.
func Listen(settings *conf.Web, own string) (net.Listener, error) {
	keys := &certificate{settings: settings}
	if settings.Secure() {
		if err := keys.load(); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("tcp", settings.Address(own))
	if err != nil {
		return nil, fmt.Errorf("%w; free that port, or set BASALT_WEB_PORT", err)
	} else if settings.Secure() {
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: keys.get, NextProtos: []string{"http/1.1"}})
	}
	return listener, nil
}

// certificate follows the site's files, so that a renewal needs no restart.
type certificate struct {
	settings *conf.Web
	mu       sync.Mutex
	pair     *tls.Certificate
	read     time.Time
	failing  bool
}

func (c *certificate) load() error {
	c.read = time.Now()
	if c.settings.Certificate == "" || c.settings.Key == "" {
		return errors.New("only one of BASALT_WEB_CERTIFICATE and BASALT_WEB_KEY is set; set both")
	} else if info, err := os.Stat(c.settings.Key); err == nil && info.Mode()&0o007 != 0 {
		return fmt.Errorf("%s has mode %04o, so every user can reach it; run chmod 600 on it", c.settings.Key, info.Mode().Perm())
	}
	pair, err := tls.LoadX509KeyPair(c.settings.Certificate, c.settings.Key)
	if err != nil {
		return fmt.Errorf("%s and %s: %w; want a certificate and its key, in PEM", c.settings.Certificate, c.settings.Key, err)
	}
	c.pair = &pair
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > time.Second {
		err := c.load()
		if err != nil && !c.failing {
			slog.Warn("keeping the web certificate that was read before", "error", err)
		}
		c.failing = err != nil
	}
	return c.pair, nil
}

// maxConnections leaves the master's descriptors for its hosts.
const maxConnections = 4 * daemon.MaxStrangers

// limitConnections closes those that are too many, in all or from one address.
func limitConnections() func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	admitted, byAddress := map[net.Conn]string{}, map[string]int{}
	return func(conn net.Conn, now http.ConnState) {
		if now != http.StateNew && now != http.StateClosed {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if from, known := admitted[conn]; known {
			delete(admitted, conn)
			if byAddress[from]--; byAddress[from] == 0 {
				delete(byAddress, from)
			}
		} else if now == http.StateNew {
			if from, _, _ = net.SplitHostPort(conn.RemoteAddr().String()); len(admitted) >= maxConnections || byAddress[from] >= daemon.MaxStrangers {
				conn.Close()
				return
			}
			admitted[conn], byAddress[from] = from, byAddress[from]+1
		}
	}
}
