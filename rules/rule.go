package rules

import "github.com/mete/mete/internal/engine"

// The values of a policy.
type (
	Set       = engine.Set
	Client    = engine.Client
	Attribute = engine.Attribute
	Source    = engine.Source
	Rule      = engine.Rule
	Override  = engine.Override
	Match     = engine.Match
	From      = engine.From
	Cost      = engine.Cost
	Scope     = engine.Scope
	Warning   = engine.Warning
)

// Their constants.
const (
	AttrIP      = engine.AttrIP
	AttrMethod  = engine.AttrMethod
	AttrHost    = engine.AttrHost
	AttrPath    = engine.AttrPath
	AttrDomain  = engine.AttrDomain
	AttrVia     = engine.AttrVia
	FromCaller  = engine.FromCaller
	FromHeader  = engine.FromHeader
	FromQuery   = engine.FromQuery
	FromCookie  = engine.FromCookie
	ScopeShared = engine.ScopeShared
	ScopeNode   = engine.ScopeNode
)

// FixedCost charges n units for each request.
func FixedCost(n int64) Cost { return engine.FixedCost(n) }

// CostFrom charges the value of an attribute, which must be a whole number.
func CostFrom(attribute string) Cost { return engine.CostFrom(attribute) }
