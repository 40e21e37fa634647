package engine

// SetRules replaces the rules at one stroke: each request is decided wholly by
// the old ones or wholly by the new. Usage, bans and tickets carry over, since
// they belong to a rule's name. On an error, the old rules stay.
//
// The set must not be changed afterwards.
func (e *Engine) SetRules(set Set) error {
	if e.shadow {
		set = set.shadowed()
	}
	p, err := compile(set)
	if err != nil {
		return err
	}
	p.buildIndexes()
	for i := range p.rules {
		r := &p.rules[i]
		r.base = e.newKey(r.name)
		r.counts, p.onNode = new(counts), p.onNode || r.scope == ScopeNode
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, d := range e.doors {
		if err := d.check(p); err != nil {
			return err
		}
	}
	if old := e.policy.Load(); old != nil {
		p.succeed(old)
	}
	e.policy.Store(p)
	return nil
}

// Rules returns the set in force, which must not be changed.
func (e *Engine) Rules() Set { return e.policy.Load().set }

// succeed takes over the counts of the rules that stay, and what their adaptive
// limits have learnt.
func (p *policy) succeed(old *policy) {
	kept := make(map[string]*counts, len(old.rules))
	for i := range old.rules {
		kept[old.rules[i].name] = old.rules[i].counts
	}
	for s, c := range old.controllers {
		if p.controllers[s] != nil {
			p.controllers[s] = c
		}
	}
	for i := range p.rules {
		r := &p.rules[i]
		if c := kept[r.name]; c != nil {
			r.counts = c
		}
		p.adapt(r, &r.terms)
		for j := range r.overrides {
			p.adapt(r, &r.overrides[j].terms)
		}
	}
}
