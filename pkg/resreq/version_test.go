package resreq

import "testing"

func TestVersionsCompareAsFarAsTheyAreWritten(t *testing.T) {
	t.Parallel()
	for written, want := range map[string]bool{
		"gpu_driver>=550.54": true, "gpu_driver>550.54": false, "gpu_driver>550.9": true, "gpu_driver==550": true, "gpu_driver!=550": false,
		"gpu_driver<=550.54.14": false, "gpu_driver = '550.54.15'": true, "gpu_driver>=550.54.15.1": false, "gpu_driver<1000 && gpu_driver": true,
		"cuda>=1": false, "cuda<1": false, "cuda!=1": false, "!cuda": true, "defined(cuda)": false,
	} {
		condition, err := Site{}.parseCondition(written)
		if err != nil {
			t.Errorf("%s: %v", written, err)
		} else if got := condition.Holds(func(name string) Value {
			return Value{Undefined().Number, map[string]string{"gpu_driver": "550.54.15"}[name]}
		}); got != want {
			t.Errorf("%s is %v", written, got)
		}
	}
	for _, written := range []string{"cuda>=", "cuda>=12.", "cuda>=12.x", "cuda>='12", "cuda>=-1", "12.4<=cuda", "(cuda)>=12.4", "cuda+1>2"} {
		if _, err := (Site{}).parseCondition(written); err == nil {
			t.Errorf("%s is taken", written)
		}
	}
}
