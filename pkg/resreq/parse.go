package resreq

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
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
	if strings.Contains(strings.ReplaceAll(written, " ", ""), "}@") {
		return nil, errors.New("a delay before an alternative, @N, is not implemented; leave it out, and the first that fits is taken")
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
		if body = strings.TrimSpace(body); body != "" && body != "-" { // which stands for no requirement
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
		err = s.addUsages(p, body)
	case "span":
		if hasTilesByKind(body) {
			return errors.New("a ptile for each host type or model is not implemented; give one number, or '!'")
		}
		err = eachItem(body, ":,", func(key, value string) error { return s.addSpan(p, strings.ToLower(key), value) })
	case "affinity":
		var a *Affinity
		a, err = s.parseAffinity(body)
		s.setAffinity(p, a)
	case "cu":
		err = errors.New("compute units, cu[], are not implemented; use same[] with a resource of the site's")
	default:
		err = badSyntax("no section is called %q; the sections are select, order, rusage, span, same and affinity", name)
	}
	return err
}

// hasTilesByKind reports whether a span[] ends as ptile=LINUX:2,SGI:4 does.
func hasTilesByKind(body string) bool {
	colon := strings.LastIndexByte(body, ':')
	_, err := parseCount(body[colon+1:], MaxTasks)
	return colon >= 0 && err == nil && strings.Contains(body, "ptile")
}

// setAffinity replaces any earlier one, unless a is nil.
func (s Site) setAffinity(p *Part, a *Affinity) {
	if a != nil && p.Affinity != nil && a.Text != p.Affinity.Text {
		s.warn("affinity[%s] replaces affinity[%s]; keep one of them", a.Text, p.Affinity.Text)
	}
	p.Affinity = cmp.Or(a, p.Affinity)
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
