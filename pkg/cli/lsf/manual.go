package lsf

import (
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
)

func fieldsHelp[T any](fields table.Registry[T]) string {
	return "The fields of -o: " + strings.Join(fields.Names(), ", ") + "."
}

// Reference is all that a command takes, from the table that it runs by.
type Reference struct {
	Name, Operands, Summary string
	Options                 []option.Option // those that help shows
	Absent                  []string        // LSF's options that are refused by name
	Subcommands             []string
	Notes                   []string
}

// References describes every command.
func References() (all []Reference) {
	for _, cmd := range commands() {
		a := cmd.create()
		r := Reference{Name: cmd.name, Operands: cmd.operands, Summary: cmd.summary, Absent: strings.Fields(cmd.absent), Notes: []string{moreHelp(a)}}
		r.Options = slices.DeleteFunc((&console{command: cmd}).table(a).Options, func(o option.Option) bool { return o.Help == "" })
		if a, ok := a.(administrative); ok {
			r.Subcommands = a.subcommands().names()
		}
		if a, ok := a.(interface{ moreManual() string }); ok {
			r.Notes = append(r.Notes, a.moreManual())
		}
		all = append(all, r)
	}
	return all
}

// PageName is the name that man knows it by.
func (r Reference) PageName() string { return strings.ReplaceAll(r.Name, " ", "-") }

// ManPage returns the command's page, in roff.
func (r Reference) ManPage() string {
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "~", `\(ti`).Replace
	page := fmt.Sprintf(".TH %s 1 \"\" Basalt \"Basalt Manual\"\n.ad l\n.nh\n.SH NAME\n%s \\- %s\n.SH SYNOPSIS\n.B %s\n[options] %s\n.SH OPTIONS\n",
		strings.ToUpper(r.PageName()), r.PageName(), escape(r.Summary), r.Name, escape(r.Operands))
	for _, o := range r.Options {
		page += fmt.Sprintf(".TP\n\\fB\\-%s\\fR \\fI%s\\fR\n\\&%s\n", escape(o.Name), escape(o.Value), escape(o.Help))
	}
	if notes := strings.TrimSpace(strings.Join(r.Notes, "\n\n")); notes != "" {
		page += ".SH NOTES\n"
		for line := range strings.Lines(notes + "\n") {
			page += either(line == "\n", ".PP\n", `\&`+escape(line)+".br\n")
		}
	}
	if len(r.Absent) > 0 {
		page += ".SH NOT IMPLEMENTED\nThese options of LSF's are refused by name: " + escape("-"+strings.Join(r.Absent, " -")) + "\n"
	}
	return page
}

// Completion returns a script that teaches bash, or zsh with bashcompinit, these commands.
func Completion(commands []Reference) string {
	script := `# Completes the options, queues, hosts and job IDs of Basalt's commands.
_basalt_complete() {
	local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} options operands choices
	local -x BASALT_RETRY_SECONDS=1
	case ${COMP_WORDS[0]##*/} in
`
	var all []string
	for _, r := range commands {
		all = append(all, r.Name)
		var names []string
		for _, o := range r.Options {
			names = append(names, "-"+o.Name)
		}
		operands := strings.Join(r.Subcommands, " ")
		for _, kind := range []string{"job_ID", "[host .", "[queue ."} {
			if strings.Contains(r.Operands, kind) {
				operands = strings.Trim(kind, "[ .")
			}
		}
		script += fmt.Sprintf("\t%s) options='%s' operands='%s' ;;\n", r.Name, strings.Join(names, " "), operands)
	}
	return script + `	esac
	case $word,$before,$operands in
	-*) choices=$options ;;
	*,-q,* | *,queue) choices=$(bqueues -noheader -o queue_name 2>/dev/null) ;;
	*,-m,* | *,host) choices=$(bhosts -noheader -o host_name 2>/dev/null) ;;
	*,job_ID) choices=$(bjobs -noheader -o jobid 2>/dev/null) ;;
	*) choices=$operands ;;
	esac
	COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _basalt_complete ` + strings.Join(all, " ") + "\n"
}
