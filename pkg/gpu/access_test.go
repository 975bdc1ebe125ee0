package gpu

import "testing"

func TestOutsideADomainOnlyASiteThatMadeAChannelHasAny(t *testing.T) {
	r := newRig(t, "mig")
	if count := r.gpu().Channels; count != 0 {
		t.Fatalf("with no node, the host has %d channels", count)
	}
	first := r.System.majors().ofChannel(0)
	r.System.makeNodes([]node{first})
	if !r.System.has(first) {
		t.Skip("needs root, to make device nodes")
	}
	r.Refresh()
	if count := r.gpu().Channels; count != 2048 {
		t.Errorf("with channel0, the host has %d channels", count)
	}
}
