package job

import (
	"strings"
	"testing"
)

func TestAPatternCannotMakeAHugeName(t *testing.T) {
	name := Naming{Spec: &Spec{Name: strings.Repeat("n", 4000)}}.Expand(strings.Repeat("%x", 2000))
	if len(name) <= maxPath || len(name) > 4*maxPath {
		t.Errorf("the name has %d bytes; want too many to open, and few enough to report", len(name))
	}
}
