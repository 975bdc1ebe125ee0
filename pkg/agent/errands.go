package agent

import (
	"net"

	"basalt/pkg/api"
	"basalt/pkg/daemon"
)

// runErrand does what an administrator asks of this host, and answers unless it fails.
func (a *agent) runErrand(conn net.Conn, errand api.Errand, certifier *certifier) error {
	var pass api.Pass
	switch {
	case errand.Control != nil:
		return a.control(conn, *errand.Control)
	case errand.Certify != nil:
		return certifier.follow(conn, *errand.Certify)
	case errand.SetDebug:
		daemon.SetDebug(errand.Classes)
	case errand.Capture:
		content, err := captureFile(a.gpus, a.settings.Host)
		if err != nil {
			return err
		}
		pass.Capture = content
	default:
		pass.Checks = append(a.gpus.Diagnose(a.settings.Host), a.confinement.diagnose(a.lax())...)
	}
	return answer(conn, pass)
}

func (a *agent) doErrand(conn net.Conn, errand api.Errand) error {
	return a.runErrand(conn, errand, a.certifier)
}
