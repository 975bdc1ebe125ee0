package conf

import (
	"cmp"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"
)

// Web is the settings of lsf.conf for the web page, the JSON API and the metrics.
type Web struct {
	Off         bool
	Port        int // 0 for one that follows from the master's own
	Certificate string
	Key         string
	Link        string        // where users reach a master, with %H for its name
	TokenLife   time.Duration // 0 for the default
}

const (
	// webPortOffset keeps apart the masters that share an address, and clear of the ports that basalt up gives them.
	webPortOffset = 10000
	// firstDrawnPort begins those that Linux hands to any program that asks for a free one.
	firstDrawnPort = 32768
	day            = 24 * time.Hour
	// MaxTokenLife bounds every token.
	MaxTokenLife = 3650 * day
)

func (w *Web) set(s *Settings, key, value string) error {
	switch key {
	case "BASALT_WEB":
		on := !w.Off
		err := setBool(&on, value)
		w.Off = !on
		return err
	case "BASALT_WEB_PORT":
		return setInt(&w.Port, value, 1, 65535)
	case "BASALT_WEB_CERTIFICATE":
		return setPath(&w.Certificate, value)
	case "BASALT_WEB_KEY":
		return setPath(&w.Key, value)
	case "BASALT_WEB_URL":
		return w.setLink(strings.TrimSuffix(value, "/"))
	case "BASALT_WEB_TOKEN_DAYS":
		return setDuration(&w.TokenLife, value, day, 1, int(MaxTokenLife/day))
	}
	return s.Policy.set(key, value)
}

func (w *Web) setLink(value string) error {
	address, secure := strings.CutPrefix(value, "https://")
	name, port, hasPort := strings.Cut(strings.ReplaceAll(address, "%H", "master"), ":")
	if !secure || setName(&name, name) != nil || hasPort && setInt(new(int), port, 1, 65535) != nil {
		return errors.New("want https://, a host and perhaps a port, with no path, such as https://%H.example.org:16881")
	}
	w.Link = value
	return nil
}

// LongestToken returns how long a user's token may last.
func (w *Web) LongestToken() time.Duration { return cmp.Or(w.TokenLife, 90*day) }

// Secure reports whether the masters use TLS. Without it they serve only loopback.
func (w *Web) Secure() bool { return w.Certificate+w.Key != "" }

// Address returns where a master listens that the other daemons reach at own.
func (w *Web) Address(own string) string {
	host, port, _ := net.SplitHostPort(own)
	number, _ := strconv.Atoi(port) // listening says what is wrong with it
	if ip := net.ParseIP(host); !w.Secure() && !ip.IsLoopback() {
		host = "127.0.0.1"
	} else if ip == nil {
		host = ""
	}
	if number += webPortOffset; number >= firstDrawnPort {
		number -= 2 * webPortOffset
	}
	return net.JoinHostPort(host, strconv.Itoa(cmp.Or(w.Port, number)))
}

// URL returns where users of the host from reach that master. It is empty if the master serves only
// another machine's loopback: at that address any user of from could be listening for tokens.
func (w *Web) URL(master, own, from string) string {
	host, _, _ := net.SplitHostPort(own)
	_, port, _ := net.SplitHostPort(w.Address(own))
	switch {
	case w.Link != "":
		return strings.ReplaceAll(w.Link, "%H", master)
	case w.Secure():
		return "https://" + net.JoinHostPort(host, port)
	case from != master && !net.ParseIP(host).IsLoopback():
		return ""
	}
	return "http://" + w.Address(own)
}
