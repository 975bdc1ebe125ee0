package conf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// Share is one item of USER_SHARES, or one step of a path through them.
type Share struct {
	Name  string `cbor:"1,keyasint,omitempty"` // a user, a group, group@, default or others
	Count int    `cbor:"2,keyasint,omitempty"`
}

// ShareFactors weigh what an account has used, in thousandths.
type ShareFactors struct {
	CPUTime int64         `cbor:"1,keyasint,omitempty"` // an hour of it
	RunTime int64         `cbor:"2,keyasint,omitempty"` // an hour of one slot
	RunJob  int64         `cbor:"3,keyasint,omitempty"` // a slot that is held now
	GPUTime int64         `cbor:"4,keyasint,omitempty"` // an hour of a whole GPU
	History time.Duration `cbor:"5,keyasint,omitempty"` // in which past use decays to a tenth
}

func defaultShareFactors() ShareFactors { return ShareFactors{700, 700, 3000, 100_000, 5 * time.Hour} }

func (f *ShareFactors) set(key, value string) (err error) {
	factor := map[string]*int64{"CPU_TIME_FACTOR": &f.CPUTime, "RUN_TIME_FACTOR": &f.RunTime, "RUN_JOB_FACTOR": &f.RunJob, "GPU_RUN_TIME_FACTOR": &f.GPUTime}[key]
	switch {
	case factor != nil:
		*factor, err = resreq.ParseThousandths(value)
		return err
	case key == "HIST_HOURS":
		return setDuration(&f.History, value, time.Hour, 1, 24*366)
	case key == "ENABLE_HIST_RUN_TIME", key == "ENABLE_GPU_HIST_RUN_TIME":
		return alwaysSo(value, true)
	}
	return ErrUnimplemented
}

func (f ShareFactors) settings() []Setting {
	factor := func(n int64) string { return fmt.Sprint(float64(n) / 1000) }
	return []Setting{
		{"CPU_TIME_FACTOR", factor(f.CPUTime)}, {"GPU_RUN_TIME_FACTOR", factor(f.GPUTime)}, {"HIST_HOURS", fmt.Sprint(f.History.Hours())},
		{"RUN_JOB_FACTOR", factor(f.RunJob)}, {"RUN_TIME_FACTOR", factor(f.RunTime)},
	}
}

func parseFairShare(value string) ([]Share, error) {
	inner, named := strings.CutPrefix(value, "USER_SHARES")
	inner, opened := strings.CutPrefix(strings.TrimSpace(inner), "[")
	inner, closed := strings.CutSuffix(inner, "]")
	if !named || !opened || !closed {
		return nil, errors.New("want USER_SHARES[[alice,3] [default,1]]")
	}
	return parseShares(inner)
}

func parseShares(value string) (shares []Share, err error) {
	pairs, ok := bracketed(value)
	if !ok {
		return nil, errors.New("want pairs of a user or group and its shares, such as [alice,3] [default,1]")
	}
	seen := map[string]bool{}
	for _, pair := range pairs {
		share := Share{Name: strings.TrimSuffix(pair[0], "/")}
		if err := setInt(&share.Count, pair[1], 1, maxInt); err != nil {
			return nil, fmt.Errorf("the shares of %s: %w", share.Name, err)
		} else if seen[share.Name] {
			return nil, fmt.Errorf("%s is given shares twice; keep one", share.Name)
		}
		shares, seen[share.Name] = append(shares, share), true
	}
	return shares, nil
}

// SharePath returns the accounts that a job is charged to, from the top of its queue's
// tree down. Each Name is a whole path, such as lab/ and then lab/alice. It is empty
// if the queue has no fair share, or gives the job's owner none.
func (c *Config) SharePath(spec *job.Spec) []Share {
	var first []Share
	for _, path := range c.sharePaths(c.Queue(spec.Queue).Shares, Owner(spec), "", len(c.UserGroups)) {
		if spec.UserGroup == "" || strings.Contains("/"+path[len(path)-1].Name, "/"+spec.UserGroup+"/") {
			return path
		} else if first == nil {
			first = path
		}
	}
	return first
}

// sharePaths returns every way from a list of shares to a person, those by name first.
// Only the first groups of lsb.users are entered, so that no circle is possible.
func (c *Config) sharePaths(shares []Share, who Person, above string, groups int) (paths [][]Share) {
	var rest []Share
	for _, share := range shares {
		own := []Share{{above + who.Name, share.Count}}
		switch {
		case share.Name == who.Name:
			paths = slices.Insert(paths, 0, own)
		case share.Name == "default":
			rest = own
		case share.Name == "others":
			rest = []Share{{above + "others", share.Count}}
		case !c.Among(who, []string{share.Name}):
		case strings.HasSuffix(share.Name, "@"):
			paths = append(paths, own)
		default:
			group, below := Share{above + share.Name + "/", share.Count}, [][]Share(nil)
			if i := slices.IndexFunc(c.UserGroups[:groups], func(g Group) bool { return g.Name == share.Name }); i >= 0 {
				below = c.sharePaths(c.UserGroups[i].Shares, who, group.Name, i)
			}
			if len(below) == 0 {
				paths = append(paths, []Share{group})
			}
			for _, path := range below {
				paths = append(paths, append([]Share{group}, path...))
			}
		}
	}
	if len(paths) == 0 && rest != nil {
		return [][]Share{rest}
	}
	return paths
}

// Named returns those of a person's UNIX groups that limits, shares or lsb.users name.
func (c *Config) Named(groups []string) (named []string) {
	for _, group := range groups {
		if _, found := slices.BinarySearch(c.UserWords, group); found {
			named = append(named, group)
		}
	}
	return named
}

func (l *loader) collectUserWords() {
	var words []string
	add := func(shares []Share) {
		for _, share := range shares {
			words = append(words, share.Name)
		}
	}
	for _, g := range l.UserGroups {
		words = append(words, g.Written...)
		add(g.Shares)
	}
	for _, q := range l.Queues {
		add(q.Shares)
	}
	for _, limit := range l.Limits {
		words = append(words, limit.Users.Words...)
	}
	for i, word := range words {
		words[i] = strings.Trim(word, "~/@")
	}
	l.UserWords = slices.Compact(slices.Sorted(slices.Values(words)))
}
