package job

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// splitNumber returns gpu and 07 for gpu07.
func splitNumber(name string) (prefix, digits string) {
	prefix = strings.TrimRight(name, "0123456789")
	return prefix, name[len(prefix):]
}

func successor(digits string) string {
	n, _ := strconv.ParseUint(digits, 10, 64)
	return fmt.Sprintf("%0*d", len(digits), n+1)
}

// maxHostDigits keeps a host's number within an integer.
const maxHostDigits = 18

// FoldHosts writes hosts as Slurm does, in their order: gpu[01-03,07],login.
func FoldHosts(names []string) string {
	numbered := func(name, prefix string) bool {
		own, digits := splitNumber(name)
		return own == prefix && digits != "" && len(digits) <= maxHostDigits
	}
	var groups []string
	for len(names) > 0 {
		prefix, _ := splitNumber(names[0])
		if len(names) == 1 || !numbered(names[0], prefix) || !numbered(names[1], prefix) {
			groups, names = append(groups, names[0]), names[1:]
			continue
		}
		var spans []string
		for len(names) > 0 && numbered(names[0], prefix) {
			first := names[0][len(prefix):]
			last := first
			for names = names[1:]; len(names) > 0 && numbered(names[0], prefix) && names[0] == prefix+successor(last); names = names[1:] {
				last = successor(last)
			}
			if last != first {
				first += "-" + last
			}
			spans = append(spans, first)
		}
		groups = append(groups, prefix+"["+strings.Join(spans, ",")+"]")
	}
	return strings.Join(groups, ",")
}

const maxHostList = 1 << 16

var errHostList = errors.New("want hosts such as gpu[01-04,07],login")

// UnfoldHosts reads what FoldHosts writes. Text may follow the brackets.
func UnfoldHosts(list string) (names []string, _ error) {
	for list != "" {
		end := strings.IndexAny(list+",", "[, \n")
		prefix, rest := list[:end], list[end:]
		if !strings.HasPrefix(rest, "[") {
			if list = strings.TrimLeft(rest, ", \n"); prefix != "" {
				names = append(names, prefix)
			}
			continue
		}
		spans, rest, closed := strings.Cut(rest[1:], "]")
		end = strings.IndexAny(rest+",", ", \n")
		suffix := rest[:end]
		if list = rest[end:]; !closed || strings.Contains(suffix, "[") {
			return nil, errHostList
		}
		for span := range strings.SplitSeq(spans, ",") {
			first, last, ranged := strings.Cut(span, "-")
			if !ranged {
				last = first
			}
			from, fromErr := strconv.ParseUint(first, 10, 63)
			to, toErr := strconv.ParseUint(last, 10, 63)
			if fromErr != nil || toErr != nil || to < from {
				return nil, errHostList
			} else if to-from+uint64(len(names)) >= maxHostList {
				return nil, fmt.Errorf("it has more than %d hosts, which is the limit; name fewer", maxHostList)
			}
			for n := from; n <= to; n++ {
				names = append(names, fmt.Sprintf("%s%0*d%s", prefix, len(first), n, suffix))
			}
		}
	}
	return names, nil
}
