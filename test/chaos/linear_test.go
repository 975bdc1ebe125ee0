package main

import "testing"

func TestTheModelOfOneMachine(t *testing.T) {
	yes, no := new(true), new(false)
	submitted := call{submit, 1, 10, 20, "", nil}
	for name, test := range map[string]struct {
		calls []call
		legal bool
	}{
		"a query beside the submission sees either":   {[]call{submitted, {query, 1, 11, 12, absent, no}, {query, 1, 13, 14, live, no}}, true},
		"a job that was seen is missing":              {[]call{submitted, {query, 1, 11, 12, live, no}, {query, 1, 13, 14, absent, no}}, false},
		"an acknowledged job is missing":              {[]call{submitted, {query, 1, 21, 22, absent, nil}}, false},
		"a job comes back to life":                    {[]call{submitted, {kill, 1, 21, 22, over, nil}, {query, 1, 23, 24, live, nil}}, false},
		"an acknowledged kill is not seen":            {[]call{submitted, {kill, 1, 21, 22, live, nil}, {query, 1, 23, 24, over, no}}, false},
		"a job is killed by nobody":                   {[]call{submitted, {query, 1, 23, 24, over, yes}}, false},
		"a kill that was given up takes effect later": {[]call{submitted, {kill, 1, 21, never, unknown, nil}, {query, 1, 23, 24, live, no}, {query, 1, 25, 26, over, yes}}, true},
		"a later submission gets a lower ID":          {[]call{submitted, {submit, 2, 1, 9, "", nil}}, false},
		"two submissions get one ID":                  {[]call{submitted, submitted}, false},
	} {
		if findings := unlinearizable(test.calls); (len(findings) == 0) != test.legal {
			t.Errorf("%s: the findings are %q", name, findings)
		}
	}
}
