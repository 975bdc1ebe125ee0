package lsf

import (
	"errors"
	"fmt"
	"strconv"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/cli/table"
	"basalt/pkg/host"
)

// listing is the options that every table has.
type listing struct {
	format               string
	json, noHeader, wide bool
}

func (l *listing) options() []option.Option {
	return []option.Option{
		option.Flag("w", &l.wide, "cut no value short"),
		option.Text("o", "fields", &l.format, "show these: \"field[:[-][width]][:unit] ... [delimiter='c']\", or all"),
		option.Flag("json", &l.json, "with -o, write JSON"),
		option.Flag("noheader", &l.noHeader, "leave out the header"),
	}
}

// choose returns the layout that -o asks for, and else the command's own.
func choose[T any](l *listing, fields table.Registry[T], fixed, headerEnd string) (*table.Layout[T], error) {
	switch {
	case l.json && l.format == "":
		return nil, errors.New("-json needs -o; name the fields, or give -o all")
	case l.json && l.noHeader:
		return nil, errors.New("-json has no header; leave out -noheader")
	case l.format != "":
		layout, err := fields.Parse(l.format)
		if err != nil {
			return nil, fmt.Errorf("-o: %w", err)
		}
		return layout, nil
	}
	layout := fields.Fixed(fixed)
	layout.Wide, layout.HeaderEnd = l.wide, headerEnd
	return layout, nil
}

// show prints records as a table or as JSON, where countKey names their number.
func show[T any](c *console, l *listing, fields table.Registry[T], fixed, headerEnd, countKey string, records []T) error {
	layout, err := choose(l, fields, fixed, headerEnd)
	if err != nil {
		return err
	}
	if !l.json {
		layout.Write(c.out, records, !l.noHeader)
		return nil
	}
	out := table.StartJSON(c.out, c.command.name, countKey, len(records))
	for _, record := range records {
		layout.AddTo(out, record)
	}
	out.End()
	return nil
}

// always is the value of a field that is the same in every record.
func always[T any](value string) func(T) string { return func(T) string { return value } }

// known formats a reading, or leaves it empty.
func known[N int | int64](n N, suffix string) string {
	if n == host.Unknown {
		return ""
	}
	return strconv.FormatInt(int64(n), 10) + suffix
}

func knownMiB(mib int64) string {
	if mib == host.Unknown {
		return ""
	}
	return host.FormatMiB(mib)
}

// conflict refuses two options that each choose a view.
func conflict(views map[string]bool, order ...string) error {
	chosen := ""
	for _, name := range order {
		if views[name] && chosen != "" {
			return fmt.Errorf("-%s and -%s cannot be combined; keep one", chosen, name)
		} else if views[name] {
			chosen = name
		}
	}
	return nil
}

// jobRows returns a function that writes each part of one table. The title and header come with the first job.
func jobRows(c *console, title string, layout *table.Layout[jobInfo]) func(api.JobList) {
	begun := false
	return func(part api.JobList) {
		for info := range part.Elements() {
			if !begun {
				c.printf("%s", title)
				layout.Header(c.out)
				begun = true
			}
			layout.Row(c.out, info)
		}
	}
}
