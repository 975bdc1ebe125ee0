package master

import (
	"reflect"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/host"
	"basalt/pkg/mig"
)

func TestAnInventoryIsHeardAsItWasSent(t *testing.T) {
	for _, model := range mig.Models() {
		sent := &host.Inventory{CPUs: 2, Threads: []host.Thread{{CPU: 1}, {CPU: 2, Core: 1}}, GPUs: []host.GPU{
			{UUID: "a", Profiles: model.Profiles, CPUs: []int{1}, Links: []int{1}}, {UUID: "b", Profiles: model.Profiles, CPUs: []int{2}}, {UUID: "c"},
		}}
		var report heard
		if err := codec.Unmarshal(codec.Marshal(api.Report{Inventory: sent}), &report); err != nil {
			t.Fatal(err)
		}
		got := report.Inventory.whole()
		if !reflect.DeepEqual(got, sent) {
			t.Errorf("%+v is heard as %+v", sent, got)
		} else if len(model.Profiles) > 0 && &got.GPUs[0].Profiles[0] != &got.GPUs[1].Profiles[0] {
			t.Error("equal profiles were decoded twice")
		}
	}
}
