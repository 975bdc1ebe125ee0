package conf

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/resreq"
)

// Model is a row of lsf.shared's HostModel table.
type Model struct {
	Name         string  `cbor:"1,keyasint,omitempty"`
	CPUFactor    float64 `cbor:"2,keyasint,omitempty"`
	Architecture string  `cbor:"3,keyasint,omitempty"`
}

func (l *loader) loadShared(file string) {
	for _, s := range l.sections(file, true) {
		switch s.name {
		case "cluster":
			for _, row := range s.rows("CLUSTERNAME") {
				s.apply(row, l.setCluster)
			}
		case "hosttype":
			for _, row := range s.rows("TYPENAME") {
				l.Types = append(l.Types, cell(row, "TYPENAME"))
			}
		case "hostmodel":
			for _, row := range s.rows("MODELNAME") {
				m := Model{CPUFactor: 1}
				s.apply(row, m.set)
				l.Models = append(l.Models, m)
			}
		case "resource":
			for _, row := range s.rows("RESOURCENAME") {
				l.addResource(s, row)
			}
		default:
			s.skip(false)
		}
	}
	if l.Cluster == "" {
		l.source(file).errorf(place{}, "no cluster is named; add a Cluster section with a ClusterName column")
	}
}

func (l *loader) setCluster(key, value string) error {
	switch {
	case key != "CLUSTERNAME":
		return ErrUnimplemented
	case l.Cluster != "":
		return errors.New("Basalt runs one cluster; keep one row") //nolint:staticcheck // a name
	}
	return setName(&l.Cluster, value)
}

func (m *Model) set(key, value string) (err error) {
	switch key {
	case "MODELNAME":
		m.Name = value
	case "ARCHITECTURE":
		m.Architecture = value
	case "CPUFACTOR":
		if m.CPUFactor, err = strconv.ParseFloat(value, 64); err != nil || !(m.CPUFactor > 0 && m.CPUFactor < 1e6) {
			return errors.New("want a number above 0")
		}
	default:
		return ErrUnimplemented
	}
	return nil
}

func (l *loader) addResource(s section, row []setting) {
	r := resreq.Resource{Kind: resreq.Boolean}
	s.apply(row, func(key, value string) error {
		switch key {
		case "RESOURCENAME":
			if r.Name = value; strings.ContainsAny(value, "-") || strings.IndexAny(value, "0123456789") == 0 {
				return errors.New("want a name that starts with a letter and has no -")
			}
			return setName(&r.Name, value)
		case "TYPE":
			kinds := []resreq.Kind{resreq.Boolean, resreq.Numeric, resreq.String}
			i := slices.IndexFunc(kinds, func(k resreq.Kind) bool { return strings.EqualFold(string(k), value) })
			if i < 0 {
				return errors.New("want Boolean, Numeric or String")
			}
			r.Kind = kinds[i]
		case "INTERVAL":
			r.Dynamic = true // an elim reports at its own pace
			return setInt(new(int), value, 0, maxInt)
		case "INCREASING":
			return setBool(&r.Increasing, value)
		case "DESCRIPTION":
			r.Description = value
		case "CONSUMABLE":
			return alwaysSo(value, true)
		case "RELEASE":
			return alwaysSo(value, false)
		default:
			return ErrUnimplemented
		}
		return nil
	})
	switch {
	case resreq.IsReserved(r.Name): // LSF's own files define mg, and older ones the GPU counts
	case l.Resource(r.Name) != nil:
		s.errorf(row[0].line, "the resource %q is defined twice; keep one row", r.Name)
	default:
		l.Resources = append(l.Resources, r)
	}
}
