package resreq

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/mig"
	"basalt/pkg/text"
)

// keys is a GPU request as it was written, which is what merging needs. Every value in it is valid, and no key comes twice.
type keys []item

type item struct{ key, value string }

// get returns a key's value, or "".
func (k keys) get(key string) string {
	for _, item := range k {
		if item.key == key {
			return item.value
		}
	}
	return ""
}

// describesDevices tells the keys that say which GPUs are wanted from those that say how they are used.
func describesDevices(key string) bool {
	return slices.Contains([]string{"num", "mig", "gmodel", "gmem", "glink", "gtile"}, key)
}

// add refuses a second mention of a key that changes its meaning.
func (s Site) add(k *keys, key, value string) error {
	if key == "nvlink" {
		key = "glink"
	}
	var now, before GPU
	if err := s.setGPU(&now, key, value); err != nil {
		return err
	}
	if earlier := k.get(key); earlier != "" && (s.setGPU(&before, key, earlier) != nil || before != now) {
		return fmt.Errorf("%s is already given as %s; keep one of them", key, earlier)
	}
	// Of num=2 and num=2/host the later counts, which matters where the default is for each task.
	*k = append(slices.DeleteFunc(slices.Clone(*k), func(old item) bool { return old.key == key }), item{key, value})
	return nil
}

func (s Site) build(k keys) *GPU {
	g := &GPU{PerTask: s.PerTask}
	for _, item := range k {
		_ = s.setGPU(g, item.key, item.value) // add has checked it
	}
	return g
}

// parseGPU reads the argument of -gpu. "-" gives no key, and nothing gives nil.
func (s Site) parseGPU(written string) (keys, error) {
	switch trimmed := strings.Trim(text.Straighten(written), " \t\""); {
	case written == "":
		return nil, nil
	case s.Syntax == SyntaxOff:
		return nil, errors.New("this cluster has LSB_GPU_NEW_SYNTAX=N; use -R rusage[ngpus_shared=N] or rusage[ngpus_excl_p=N]")
	case trimmed == "-":
		return keys{}, nil
	case strings.Trim(trimmed, ": ") == "":
		return nil, errors.New("the request is empty; write items such as num=1, or - for the defaults")
	default:
		written = trimmed
	}
	k := keys{}
	err := eachItem(written, ":", func(key, value string) error {
		if s.Syntax == SyntaxBasic && !slices.Contains([]string{"num", "mode", "mps", "j_exclusive"}, strings.ToLower(key)) {
			return errors.New("this cluster takes only num, mode, mps and j_exclusive; the rest need LSB_GPU_NEW_SYNTAX=extend")
		}
		return s.add(&k, strings.ToLower(key), value)
	})
	return k, err
}

func (s Site) setGPU(g *GPU, key, written string) (err error) {
	value := strings.ToLower(written)
	yes := func() bool {
		err = oneOf(value, "yes", "no")
		return value == "yes"
	}
	switch key {
	case "num":
		count, scope, scoped := strings.Cut(value, "/")
		if g.Num, err = parseCount(count, MaxGPUs); err == nil && scoped {
			g.PerTask, err = scope == "task", oneOf("/"+scope, "/task", "/host")
		}
	case "mode":
		g.Mode, err = Mode(value), oneOf(value, string(Shared), string(ExclusiveProcess))
	case "j_exclusive":
		g.JobExclusive = yes()
	case "mig":
		g.MIG, err = mig.ParseSize(value)
	case "gmodel":
		g.Model = strings.Trim(written, `'"`)
	case "gmem":
		g.MemoryMiB, err = parseMiB(value, s.Unit)
	case "gvendor":
		err = oneOf(value, "nvidia")
	case "gtile":
		g.Tile, err = parseTile(value, MaxGPUs)
	case "glink":
		g.Linked = yes()
	case "aff":
		g.AnyCPUs = !yes()
	case "block":
		g.Block = yes()
	case "gpack":
		g.Pack = yes()
	case "mps":
		g.MPS, err = parseMPS(value)
	default:
		err = errors.New("unknown key; the keys are num, mode, j_exclusive, mig, gmodel, gmem, gtile, glink, gvendor, mps, aff, block and gpack")
	}
	return err
}

func parseMPS(value string) (string, error) {
	if value == "no" {
		return "", nil
	}
	words := strings.Split(strings.ReplaceAll(value, " ", ""), ",")
	err := oneOf(words[0], "no", "yes", "per_socket", "per_gpu")
	for i, word := range words[1:] {
		if word == "share" {
			words[i+1] = "shared"
		}
		if words[0] == "no" || oneOf(words[i+1], "shared", "nocvd") != nil {
			err = errors.New("only ,shared and ,nocvd may follow yes, per_socket or per_gpu")
		}
	}
	return strings.Join(words, ","), err
}

func oneOf(value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return errors.New("want " + strings.Join(choices, " or "))
}

// eachItem calls set for each key=value in s, and names the item in an error.
func eachItem(s, separators string, set func(key, value string) error) error {
	for item := range strings.FieldsFuncSeq(s, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		key, value, _ := strings.Cut(item, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if value == "" && !strings.EqualFold(key, "stripe") {
			return fmt.Errorf("%s: want key=value, such as num=1 in -gpu or mem=512 in rusage[]", item)
		}
		if err := set(key, value); err != nil {
			return fmt.Errorf("%s: %w", item, err)
		}
	}
	return nil
}
