package policy

// CheckVerifier returns an [*Error] unless the JWT or a lookup can vouch for something
// that a client sends. An address is no credential.
func (p *Policy) CheckVerifier() error {
	for _, v := range p.Verifiers {
		if p.Attributes[v.By].From.IsChosenByClient() {
			return nil
		}
	}
	return Site{}.Field("rules").Fault(
		"with --upstream-header only verified callers may pass, and these rules verify no credential",
		"add a jwt, or a lookup by a header, query parameter or cookie")
}
