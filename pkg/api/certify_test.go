package api

import (
	"strings"
	"testing"
)

func TestAnOldLimIsNamedBeforeTheClustersFormat(t *testing.T) {
	err := CheckCertifiable(Daemon{Host: "gpu1", Build: "17", Format: 3}, 3)
	if err == nil || !strings.Contains(err.Error(), "The lim on gpu1, of build 17, is too old for --certify; patch that host") {
		t.Errorf("got %v", err)
	}
	if err := CheckCertifiable(Daemon{Format: 4}, 4); err != nil {
		t.Error(err)
	}
}
