package agent

import (
	"net"

	"basalt/pkg/api"
	"basalt/pkg/daemon"
)

// doErrand does what an administrator asks of this host, and answers unless it fails.
func (a *agent) doErrand(conn net.Conn, errand api.Errand) error {
	var pass api.Pass
	switch {
	case errand.Control != nil:
		return a.control(conn, *errand.Control)
	case errand.Certify != nil:
		return a.certifier.follow(conn, *errand.Certify)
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
