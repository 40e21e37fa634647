package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// A reader takes one variable's value. Its error does not quote the value,
// which may be a secret in the wrong place.
type reader func(name, value string) error

// warn notes a variable that asks for anything.
func (s *Settings) warn(why string) reader {
	return func(name, value string) error {
		if !isOff(value) {
			s.ignore(name, why)
		}
		return nil
	}
}

// stop refuses a variable that asks for anything.
func stop(why string) reader {
	return func(_, value string) error { return unless(isOff(value), why) }
}

// only refuses every value but one.
func only(want, why string) reader {
	return func(_, value string) error { return unless(value == want || value == "", why) }
}

func isOff(value string) bool {
	on, err := strconv.ParseBool(value)
	return value == "" || err == nil && !on
}

func unless(good bool, fault string) error {
	if good {
		return nil
	}
	return errors.New(fault)
}

func text(into *string) reader {
	return func(_, value string) error {
		*into = value
		return nil
	}
}

// A hidden string is a pointer, so that printing the settings does not show it.
type hidden *string

func secret(into *hidden) reader {
	return func(_, value string) error {
		*into = &value
		return nil
	}
}

func file(into *string) reader {
	return func(_, value string) error {
		*into = value
		return unless(!strings.Contains(value, "-----BEGIN"), "want the name of a file, not its text")
	}
}

func host(into *string) reader {
	return func(_, value string) error {
		*into = value
		_, _, err := net.SplitHostPort(net.JoinHostPort(value, "0"))
		return unless(err == nil, "want a name or an IP address, without brackets")
	}
}

func address(into *listen.Address) reader {
	return func(_, value string) error {
		err := into.UnmarshalText([]byte(value))
		return unless(err == nil, "want a host and port, such as :9090")
	}
}

func flag(into *bool) reader {
	return func(_, value string) (err error) {
		*into, err = strconv.ParseBool(value)
		return unless(err == nil, "want true or false")
	}
}

func number[T uint16 | uint32](into *T) reader {
	return func(_, value string) error {
		most := ^T(0)
		n, err := strconv.ParseUint(value, 10, 64)
		*into = T(n)
		return unless(err == nil && n <= uint64(most), fmt.Sprint("want a whole number from 0 to ", most))
	}
}

func ratio(into *float64) reader {
	return func(_, value string) (err error) {
		*into, err = strconv.ParseFloat(value, 64)
		return unless(err == nil && *into >= 0, "want a number such as 0.5")
	}
}

func factor(into *float64) reader {
	return func(_, value string) (err error) {
		*into, err = strconv.ParseFloat(value, 64)
		return unless(err == nil && *into >= 0, "want a number such as 2")
	}
}

func duration(into *time.Duration) reader {
	return func(_, value string) (err error) {
		*into, err = time.ParseDuration(value)
		return unless(err == nil && *into >= 0, "want a duration such as 30s or 24h")
	}
}

// pairs reads name:value,name:value.
func pairs(into *map[string]string) reader {
	return func(_, value string) error {
		*into = map[string]string{}
		if strings.TrimSpace(value) == "" {
			return nil
		}
		for pair := range strings.SplitSeq(value, ",") {
			name, content, isPair := strings.Cut(pair, ":")
			if !isPair {
				return errors.New("want name:value pairs joined by commas")
			}
			(*into)[name] = content
		}
		return nil
	}
}

// metadata reads name=value,name=value, and skips whatever is no such pair.
func metadata(into *map[string]string) reader {
	return func(_, value string) error {
		*into = map[string]string{}
		for pair := range strings.SplitSeq(value, ",") {
			name, content, isPair := strings.Cut(pair, "=")
			if isPair {
				(*into)[name] = content
			}
		}
		return nil
	}
}

// oneOf reads one of the words in choices, in any case.
func oneOf[T any](into *T, choices map[string]T) reader {
	return func(_, value string) error {
		choice, known := choices[strings.ToLower(value)]
		*into = choice
		return unless(known, "want one of "+strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
}

var logLevels = map[string]slog.Level{
	"trace": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo,
	"warn": slog.LevelWarn, "warning": slog.LevelWarn,
	"error": slog.LevelError, "fatal": slog.LevelError + 1, "panic": slog.LevelError + 1,
}
