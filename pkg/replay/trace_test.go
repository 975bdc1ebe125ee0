package replay

import (
	"reflect"
	"strings"
	"testing"
)

func TestATraceAsPeopleSaveIt(t *testing.T) {
	const clean = "job,submit,run,gi\na,0,10,7\nb,5,20,\n"
	c := cluster(t, hardware(1, 8, 1, 0), nil)
	want := trace(t, c, clean)
	for name, change := range map[string]*strings.Replacer{
		"CR":         strings.NewReplacer("\n", "\r"),
		"BOM":        strings.NewReplacer("job", "\ufeffJob"),
		"semicolons": strings.NewReplacer(",", "; "),
		"tabs":       strings.NewReplacer(",", "\t"),
		"empty rows": strings.NewReplacer("\n", ",\n  \n,,,\n"),
	} {
		if got := trace(t, c, change.Replace(clean)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if _, err := ReadTrace(c, "trace", strings.NewReader(clean+"c,1,2,3,4")); err == nil || !strings.HasPrefix(err.Error(), "trace:4: the row has 5 values") {
		t.Errorf("a long row gives %v", err)
	}
}
