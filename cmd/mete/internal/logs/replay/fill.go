package replay

import (
	"cmp"

	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/rules"
)

// A Filler turns logged requests into requests for one set of rules. What the
// rules need and a line does not record is unknown; see [core.Request.Gaps].
type Filler struct {
	// Only what the rules read is filled.
	ip, method, path, host, via, domain bool
	duration, status                    bool
	declared                            []rules.Attribute

	// clientHeader is where trusted proxies name the client, if there are any.
	clientHeader string
	// lenient passes over a take's undeclared attributes.
	lenient bool
	// proxied counts the lines that name a trusted proxy and nobody behind it.
	proxied int64
	// line is room for a header's one line.
	line [1]string
}

// NewFiller returns a filler for engines that have the set.
func NewFiller(set rules.Set) *Filler {
	f := new(Filler)
	if len(set.Client.TrustedProxies) > 0 || set.Client.TrustUnix {
		f.clientHeader = policy.AddressHeader(set.Client.Header)
	}
	used := inspect.UsedAttributes(set)
	for _, a := range set.Attributes {
		if used[a.Name] && a.From != rules.FromLookup { // the engine fills those; no line records a claim
			f.declared = append(f.declared, a)
		}
	}
	for _, name := range policy.LLMNames { // no access log has them
		if used[name] {
			f.declared = append(f.declared, rules.Attribute{Name: name, From: rules.FromCaller})
		}
	}
	f.ip = used[rules.AttrIP] || len(f.declared) > 0 // it stands in for an absent value
	f.method = used[rules.AttrMethod]
	f.path = used[rules.AttrPath]
	f.host = used[rules.AttrHost]
	f.via = used[rules.AttrVia]
	f.domain = used[rules.AttrDomain]
	for i := range set.Rules {
		r := &set.Rules[i]
		f.duration = f.duration || inspect.HoldsSlots(r)
		f.status = f.status || len(r.CountStatus) > 0
	}
	return f
}

// Headers returns the headers that the log's reader must keep.
func (f *Filler) Headers() (names []string) {
	if f.clientHeader != "" {
		names = append(names, f.clientHeader)
	}
	if f.method {
		names = append(names, clean.MethodHeaders...)
	}
	for _, a := range f.declared {
		switch a.From {
		case rules.FromHeader:
			names = append(names, inspect.Headers(a)...)
		case rules.FromCookie:
			names = append(names, "Cookie")
		default:
		}
	}
	return names
}

// Request returns a request that the caller must release. An error means that
// a take is invalid under the rules.
func (f *Filler) Request(engine *rules.Engine, logged *accesslog.Request) (*rules.Request, error) {
	via := rules.ViaHTTP
	if logged.Take != nil {
		via = rules.ViaAPI
	}
	r := engine.NewRequest(via)
	if logged.Take == nil {
		f.fillHTTP(r, logged)
	} else if err := f.fillTake(r, logged); err != nil {
		r.Release()
		return nil, err
	}
	unknownIf(r, core.UnknownDuration, f.duration && logged.Has&accesslog.HasDuration == 0)
	unknownIf(r, core.UnknownStatus, f.status && logged.Has&accesslog.HasStatus == 0)
	return r, nil
}

// fillTake leaves no attribute unknown, since a take is the whole request.
func (f *Filler) fillTake(r *rules.Request, logged *accesslog.Request) error {
	r.Cost = logged.Take.Cost
	r.Peek = logged.Take.Peek
	r.Hold = logged.Take.Hold
	for _, a := range logged.Take.Attributes {
		if f.lenient || a.Name == rules.AttrIP { // in a log, ip may be a name
			(*core.Request)(r).Offer(a.Name, a.Value)
		} else if err := r.Set(a.Name, a.Value); err != nil {
			return err
		}
	}
	return nil
}

// fillHTTP reads the line as a live door reads a request, and then marks what
// the line does not record.
func (f *Filler) fillHTTP(r *rules.Request, logged *accesslog.Request) {
	message := core.Message{Peer: logged.Client, Method: logged.Method, Host: logged.Host}
	if logged.Target != "" {
		message.Path, message.Query = clean.SplitTarget(logged.Target)
	}
	(*core.Request)(r).SetMessage(&message, func(name string) []string {
		value, _ := logged.Header(name)
		if value == "" {
			return nil
		}
		f.line[0] = value
		return f.line[:]
	})
	f.countProxied(r, logged)

	hasClient := logged.Has&accesslog.HasClient != 0
	hasTarget := logged.Has&accesslog.HasTarget != 0
	unknownIf(r, rules.AttrIP, f.ip && !hasClient)
	unknownIf(r, rules.AttrMethod, f.method && !hasTarget)
	unknownIf(r, rules.AttrPath, f.path && !hasTarget)
	unknownIf(r, rules.AttrHost, f.host && logged.Has&accesslog.HasHost == 0)
	unknownIf(r, rules.AttrVia, f.via)
	unknownIf(r, rules.AttrDomain, f.domain)
	for i := range f.declared {
		a := &f.declared[i]
		// The client stands in for an absent value, so it must be known too.
		known := records(logged, a) && (hasClient || (*core.Request)(r).Has(a.Name))
		unknownIf(r, a.Name, !known)
	}
}

func unknownIf(r *rules.Request, name string, unknown bool) {
	if unknown {
		(*core.Request)(r).SetUnknown(name)
	}
}

func (f *Filler) countProxied(r *rules.Request, logged *accesslog.Request) {
	if f.clientHeader == "" || !f.ip || logged.Has&accesslog.HasClient == 0 {
		return
	}
	if _, known := logged.Header(f.clientHeader); known {
		return
	}
	if _, relayed := (*core.Request)(r).ClientAddr(logged.Client, nil); relayed {
		f.proxied++
	}
}

// recordsOneOf reports whether the line has one of an attribute's headers, or
// tells that all were absent.
func recordsOneOf(logged *accesslog.Request, a *rules.Attribute) bool {
	value, all := logged.Header(a.Field)
	for _, name := range a.OrHeaders {
		other, known := logged.Header(name)
		value = cmp.Or(value, other)
		all = all && known
	}
	return value != "" || all
}

// records reports whether the line tells a declared attribute's value, or its absence.
func records(logged *accesslog.Request, a *rules.Attribute) (known bool) {
	switch a.From {
	case rules.FromHeader:
		known = recordsOneOf(logged, a)
	case rules.FromCookie:
		_, known = logged.Header("Cookie")
	case rules.FromQuery:
		known = logged.Has&accesslog.HasTarget != 0
	default:
	}
	return known
}
