package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/conf"
)

// describeShares writes a queue's top accounts, and if asked those of each group below.
func describeShares(c *console, q api.QueueInfo, recursive bool) {
	if len(q.Conf.Shares) == 0 {
		return
	}
	c.printf("USER_SHARES:  %s\n", printable(sharesText(q.Conf.Shares)))
	for groups := []string{""}; len(groups) > 0; groups = groups[1:] {
		members := slices.DeleteFunc(slices.Clone(q.Shares), func(a api.ShareInfo) bool {
			name, inside := strings.CutPrefix(a.Share.Name, groups[0])
			return !inside || name == "" || strings.Contains(strings.TrimSuffix(name, "/"), "/")
		})
		if len(members) == 0 {
			continue
		}
		slices.SortStableFunc(members, func(a, b api.ShareInfo) int { return cmp.Compare(b.Priority, a.Priority) })
		c.printf("\nSHARE_INFO_FOR: %s/%s\n", q.Conf.Name, printable(groups[0]))
		c.printf(" USER/GROUP   SHARES  PRIORITY  STARTED  RESERVED  CPU_TIME  RUN_TIME   ADJUST  GPU_RUN_TIME\n")
		for _, a := range members {
			c.printf("%-11s %5d %11.3f %6d %8d %11.1f %8d %11.3f %13d\n", printable(strings.TrimPrefix(a.Share.Name, groups[0])), a.Share.Count,
				a.Priority, a.Started, a.Reserved, float64(a.CPUTime)/1000, a.RunTime/1000, 0.0, a.GPUTime/1000)
			if recursive && strings.HasSuffix(a.Share.Name, "/") {
				groups = append(groups, a.Share.Name)
			}
		}
	}
	c.printf("\n")
}

func sharesText(shares []conf.Share) (text string) {
	for _, share := range shares {
		text += fmt.Sprintf("[%s, %d] ", share.Name, share.Count)
	}
	return text
}
