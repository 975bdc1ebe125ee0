package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// parameters is a submission as a filter sees it.
type parameters struct {
	*jobOptions
	submission *api.Submission
	unit       resreq.Unit
}

// file returns assignments that a shell can source. Users' text stays text there.
func (p parameters) file(modifying bool) (file []byte) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`", "\n", ";")
	write := func(variable, value string) {
		if value != "Y" && (value == "" || strings.Trim(value, "0123456789") != "") {
			value = `"` + escape.Replace(value) + `"`
		}
		file = fmt.Appendf(file, "LSB_SUB%s=%s\n", variable, value)
	}
	for _, known := range knownJobOptions {
		switch value := p.written(known.name); {
		case !p.has(known.name):
		case known.value == "":
			write(known.variable, "Y")
		case known.name == "n":
			least, most, _ := strings.Cut(value, ",")
			write(known.variable, least)
			write(mostTasks, cmp.Or(most, least))
		default:
			write(known.variable, p.export(known, value))
		}
	}
	if p.has("Ip", "Is") {
		write("_INTERACTIVE", "Y")
	}
	if line := cmp.Or(p.submission.Command, string(p.submission.Script[:min(len(p.submission.Script), 32<<10)])); line != "" {
		write(commandLine, line)
	}
	if modifying {
		write("_MODIFY", "Y")
	}
	return file
}

const mostTasks, commandLine = "_MAX_NUM_PROCESSORS", "_COMMAND_LINE"

// export turns times into seconds and sizes into KB. A bad value is left for the cluster to refuse.
func (p parameters) export(known jobOption, value string) string {
	switch known.value {
	case "time":
		return strings.TrimPrefix(value, "@")
	case "[hour:]minute":
		if d, err := job.ParseMinutes(value); err == nil {
			return fmt.Sprint(seconds(d))
		}
	case "size":
		if kib, err := job.CoreLimit.Parse(value, p.unit); err == nil {
			return fmt.Sprint(kib)
		}
	}
	return value
}

func imported(known jobOption, value string) string {
	switch n, err := strconv.ParseUint(value, 10, 63); {
	case known.value == "":
		return ""
	case err != nil:
	case known.value == "time":
		return "@" + value
	case known.value == "[hour:]minute":
		return strconv.FormatFloat(float64(n)/60, 'f', -1, 64)
	case known.value == "size":
		return value + "KB"
	}
	return value
}

func (p parameters) set(name, value string) error {
	variable, all := strings.TrimPrefix(name, "LSB_SUB"), knownJobOptions
	least, most, _ := strings.Cut(p.written("n"), ",")
	reset := value == "SUB_RESET" || value == ""
	switch {
	case variable == commandLine:
		p.submission.Command, p.submission.Script, p.submission.Arguments, p.submission.Origin = value, nil, "", ""
		return nil
	case variable == mostTasks && reset:
		variable, value, reset = "_NUM_PROCESSORS", least, least == ""
	case variable == mostTasks:
		variable, value = "_NUM_PROCESSORS", cmp.Or(least, "1")+","+value
	case variable == "_NUM_PROCESSORS" && most != "":
		n, _ := strconv.Atoi(value)
		if limit, _ := strconv.Atoi(most); !reset && n < limit {
			value += "," + most
		}
	}
	// -oo shares its variable with -o, and stays -oo.
	i := slices.IndexFunc(all, func(known jobOption) bool { return known.variable == variable && p.has(known.name) })
	if i < 0 {
		i = slices.IndexFunc(all, func(known jobOption) bool { return known.variable == variable })
	}
	if i < 0 && reset { // the job cannot have it
		return nil
	} else if i < 0 || all[i].name == "a" {
		return errors.New("a filter cannot set that here; man bsub lists what it can")
	}
	if p.remove(all[i].name); !reset && (all[i].value != "" || value != "N") {
		p.add(all[i].name, imported(all[i], value))
	}
	return nil
}

func (p parameters) setVariable(name, value string) error {
	others := slices.DeleteFunc(p.submission.Env, func(item string) bool { return strings.HasPrefix(item, name+"=") })
	p.submission.Env = others
	if value != "SUB_RESET" {
		p.submission.Env = append(p.submission.Env, name+"="+value)
	}
	return nil
}

func (*bsub) moreManual() string {
	var names []string
	for _, known := range knownJobOptions {
		names = append(names, fmt.Sprintf("  -%-7s LSB_SUB%s", known.name, known.variable))
	}
	return "The variables that an esub filter reads and sets. Times are in seconds, and sizes in KB.\n" + strings.Join(names, "\n") +
		"\n  -n       LSB_SUB" + mostTasks + "\n           LSB_SUB" + commandLine
}
