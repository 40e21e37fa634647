package rules

// ShowKey returns the key that the attributes name, as for [Engine.Key], in the
// form that is safe to log: a secret value is a digest.
func (e *Engine) ShowKey(rule string, attributes map[string]string) ([]KeyPart, error) {
	return e.core().ShowKey(rule, attributes)
}
