package resreq

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"basalt/pkg/text"
)

// The bounds of one requirement.
const (
	MaxLength  = 8192 // of -gpu, and of all -R together
	maxChoices = 16
	maxParts   = 64 // of all choices together; each gets a copy of what the other levels ask for
)

// parse reads one argument of -R.
func (s Site) parse(written string) (choices []Choice, err error) {
	written = text.Straighten(written)
	if !strings.ContainsAny(written, "{}") {
		parts, err := s.parseSimple(written)
		for i := range parts {
			choices = append(choices, Choice{parts[i : i+1 : i+1]})
		}
		return choices, err
	}
	alternatives, parts := splitOutside(written, "||"), 0
	if len(alternatives) > maxChoices {
		return nil, errTooManyChoices
	}
	for _, alternative := range alternatives {
		if inner, ok := unbrace(alternative); ok && len(alternatives) > 1 && strings.Contains(inner, "{") {
			alternative = inner
		}
		terms := splitOutside(alternative, "+")
		if parts += len(terms); parts > maxParts {
			return nil, fmt.Errorf("there are more than %d parts in braces, which is the limit; join those that are alike", maxParts)
		}
		choice, err := s.parseCompound(terms)
		if err != nil {
			return nil, err
		}
		choices = append(choices, choice)
	}
	return choices, nil
}

func (s Site) parseCompound(terms []string) (choice Choice, err error) {
	for i, term := range terms {
		tasks := 0
		if count, rest, counted := strings.Cut(term, "*"); counted && !strings.Contains(count, "{") {
			if tasks, err = parseCount(count, MaxTasks); err != nil {
				return choice, badSyntax("%q before *: %w", strings.TrimSpace(count), err)
			}
			term = rest
		}
		inner, ok := unbrace(term)
		if !ok || strings.ContainsAny(inner, "{}") || tasks == 0 && i < len(terms)-1 {
			return choice, badSyntax("near %q; write 1*{...} + 4*{...}, or {...} || {...}", strings.TrimSpace(term))
		}
		parts, err := s.parseSimple(inner)
		if err != nil {
			return choice, err
		} else if len(parts) > 1 {
			return choice, badSyntax("rusage[a || b] cannot stand in braces; write {...} || {...}")
		}
		parts[0].Tasks = tasks
		choice.Parts = append(choice.Parts, parts[0])
	}
	return choice, nil
}

func unbrace(s string) (string, bool) {
	inner, opened := strings.CutPrefix(strings.TrimSpace(s), "{")
	inner, closed := strings.CutSuffix(inner, "}")
	return inner, opened && closed && len(splitOutside(s, "+")) == 1
}

// splitOutside splits s at each separator that stands in no brackets of any kind.
func splitOutside(s, separator string) (pieces []string) {
	depth, from := 0, 0
	for i := 0; i < len(s); i++ {
		switch {
		case strings.IndexByte("{[(", s[i]) >= 0:
			depth++
		case strings.IndexByte("}])", s[i]) >= 0:
			depth--
		case depth == 0 && i >= from && strings.HasPrefix(s[i:], separator):
			pieces, from = append(pieces, s[from:i]), i+len(separator)
		}
	}
	return append(pieces, s[from:])
}

// parseSimple returns one part for each alternative of its rusage[].
func (s Site) parseSimple(written string) ([]Part, error) {
	parts := []Part{{}}
	for rest := strings.TrimSpace(written); rest != ""; rest = strings.TrimSpace(rest) {
		before, after, opened := strings.Cut(rest, "[")
		name, body := "select", strings.TrimSpace(before)
		// As in LSF, text outside any section is a select.
		if word := strings.LastIndexAny(body, " \t\r\n)") + 1; !opened || word > 0 {
			if opened {
				body, rest = body[:word], rest[word:]
			} else {
				rest = ""
			}
		} else if name = strings.ToLower(body); !strings.Contains(after, "]") {
			return nil, badSyntax("%q has no closing ]; add one", rest)
		} else {
			body, rest, _ = strings.Cut(after, "]")
		}
		if name == "rusage" && strings.Contains(body, "||") {
			var err error
			if parts, err = s.branch(parts, strings.Split(body, "||")); err != nil {
				return nil, err
			}
			continue
		}
		for i := range parts {
			if err := s.addSection(&parts[i], name, body); err != nil {
				return nil, err
			}
		}
	}
	return parts, nil
}

// branch returns each part with each of the alternatives of a rusage[].
func (s Site) branch(parts []Part, usages []string) (all []Part, err error) {
	if len(parts)*len(usages) > maxChoices {
		return nil, errTooManyChoices
	}
	for _, part := range parts {
		for _, usage := range usages {
			all = append(all, part.clone())
			err = cmp.Or(err, s.addSection(&all[len(all)-1], "rusage", usage))
		}
	}
	return all, err
}

var errTooManyChoices = fmt.Errorf("there are more than %d alternatives, which is the limit; leave some out", maxChoices)

func (s Site) addSection(p *Part, name, body string) (err error) {
	switch name {
	case "select":
		if strings.TrimSpace(body) != "" {
			var c Condition
			c, err = s.parseCondition(body)
			p.Select = append(p.Select, c)
		}
	case "order", "same":
		for item := range strings.FieldsFuncSeq(body, func(r rune) bool { return strings.ContainsRune(":,!", r) || unicode.IsSpace(r) }) {
			item, reverse := strings.CutPrefix(item, "-")
			r, err := s.Find(item)
			switch {
			case err != nil:
				return err
			case name == "same":
				p.Same = append(p.Same, r.Name)
			case r.Kind != Numeric:
				return badSyntax("order[%s] needs a numeric resource", item)
			default:
				p.Order = append(p.Order, OrderKey{r.Name, reverse})
			}
		}
	case "rusage":
		for group := range strings.SplitSeq(body, ",") {
			from := len(p.Usage)
			if err := eachItem(group, ":", func(key, value string) error { return s.addUsage(p, from, key, value) }); err != nil {
				return err
			}
		}
	case "span":
		err = eachItem(body, ":,", func(key, value string) error { return s.addSpan(p, strings.ToLower(key), value) })
	case "affinity":
		p.Affinity, err = parseAffinity(body)
	case "cu":
		err = errors.New("compute units, cu[], are not implemented; use same[] with a resource of the site's")
	default:
		err = badSyntax("no section is called %q; the sections are select, order, rusage, span, same and affinity", name)
	}
	return err
}

// addUsage adds one item. A duration covers the items of its group, which start at from.
func (s Site) addUsage(p *Part, from int, key, value string) error {
	switch lower := strings.ToLower(key); lower {
	case "ngpus_physical", "ngpus_shared", "ngpus_excl_p", "ngpus_excl_t":
		var err error
		if lower == "ngpus_shared" {
			err = s.add(&p.gpuKeys, "mode", string(Shared))
		} else if lower != "ngpus_physical" {
			err = s.add(&p.gpuKeys, "mode", string(ExclusiveProcess))
		}
		return errors.Join(err, s.add(&p.gpuKeys, "num", value))
	case "mig", "gmodel", "gmem", "glink", "nvlink":
		if s.Syntax != SyntaxExtended {
			return errors.New("that needs LSB_GPU_NEW_SYNTAX=extend")
		}
		return s.add(&p.gpuKeys, lower, value)
	case "mode", "mps", "j_exclusive":
		return errors.New("not allowed in rusage[]; put it in -gpu")
	case "decay":
		return oneOf(value, "0", "1") // the whole amount is held until the duration ends
	case "duration":
		if strings.Trim(value, "0123456789.") == "" {
			value += "m"
		}
		d, err := time.ParseDuration(strings.ToLower(value))
		if err != nil || d < time.Second {
			return errors.New("want minutes, or a time such as 30s or 2h")
		}
		for i := from; i < len(p.Usage); i++ {
			p.Usage[i].Duration = d
		}
		return nil
	}
	u, err := s.parseUsage(key, value)
	if err != nil {
		return err
	}
	return p.addUsage(u)
}

func (p *Part) addUsage(u Usage) error {
	if i := slices.IndexFunc(p.Usage, func(other Usage) bool { return other.Resource == u.Resource }); i < 0 {
		p.Usage = append(p.Usage, u)
	} else if p.Usage[i] != u {
		return fmt.Errorf("%s is already given with another amount; keep one of them", u.Resource)
	}
	return nil
}

func (s Site) parseUsage(key, value string) (u Usage, err error) {
	r, err := s.Find(key)
	if err != nil {
		return u, err
	}
	amount, scope, scoped := strings.Cut(strings.ToLower(value), "/")
	if u = (Usage{Resource: r.Name, Per: PerJob}); IsMemory(r.Name) {
		u.Per = PerHost
	} else if r.Kind != Numeric || slices.Contains(builtIn, r) {
		return u, errors.New("that cannot be reserved; rusage[] takes mem, swp, tmp, ngpus_physical and the site's numeric resources")
	}
	if u.Amount, err = s.ParseAmount(r.Name, amount); s.PerTask {
		u.Per = PerTask
	}
	if scoped && err == nil {
		u.Per, err = Scope(scope), oneOf("/"+scope, "/task", "/host", "/job")
	}
	return u, err
}

func (s Site) addSpan(p *Part, key, value string) (err error) {
	var span Span
	switch key {
	case "gtile":
		return s.add(&p.gpuKeys, key, value)
	case "hosts":
		if value == "-1" { // it undoes a queue's span
			span.Block = 1
		} else {
			span.Hosts, err = parseCount(value, MaxTasks)
		}
	case "ptile":
		span.Tile, err = parseTile(value, MaxTasks)
	case "block":
		span.Block, err = parseCount(value, MaxTasks)
	case "stripe":
		if span.Stripe = Even; value != "" {
			span.Stripe, err = parseCount(value, MaxTasks)
		}
	default:
		return errors.New("unknown key; span[] takes hosts, ptile, block, stripe and gtile")
	}
	if err != nil {
		return err
	}
	return p.setSpan(span)
}

func (p *Part) setSpan(span Span) error {
	if span == (Span{}) {
		return nil
	}
	if p.Span != (Span{}) && p.Span != span {
		return fmt.Errorf("span[] already has %s; keep one of them", p.Span.items()[0])
	}
	p.Span = span
	return nil
}
