package redisstore

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/algo"
)

//go:embed lua
var luaFiles embed.FS

// program is the one script that does everything, and its name in Redis.
type program struct{ source, digest string }

// The first line makes Redis refuse a script before it starts, and not half way
// through, when it has become a replica or, without the flag, is out of memory.
var (
	usual    = newProgram("#!lua")
	whenFull = newProgram("#!lua flags=allow-oom") // see full.go
)

func newProgram(firstLine string) program {
	source := firstLine + "\n" + assemble()
	return program{source, redis.NewScript(source).Hash()}
}

// constants returns the names that are written into the script as literals, since
// a local that a function refers to costs an allocation on every run.
func constants() map[string]any {
	names := map[string]any{
		// The input; see wire.go.
		"NO_TIME":     noTime,
		"JUDGE":       opJudge,
		"TAKE":        opTake,
		"AMEND":       opAmend,
		"RESET":       opReset,
		"GRANT":       opGrant,
		"PLAIN_RUN":   opRun,
		"FOLLOWS":     opFollows,
		"YIELDS":      opYields,
		"HAS_RECORDS": opHasRecords,
		"HAS_OPTIONS": opHasOptions,
		"MORE":        opMore,
		"STARTS_BAN":  flagStartsBan,
		"POSTPAID":    flagPostpaid,
		"HAS_GRACE":   flagHasGrace,
		"GRACE":       mete.Grace.Microseconds(),
		"FORGET":      flagForget,
		"QUEUED":      algo.Queued,
		"KEEP_COST":   keepCost,

		"PERMIT_IF_PRESENT": permitIfPresent,
		"PERMIT_NEVER":      permitNever,

		// The reply.
		"NO_ROOM":       answerNoRoom,
		"ALLOWED":       algo.Allowed,
		"LIMITED":       algo.Limited,
		"NEVER":         algo.Never,
		"UNAVAILABLE":   uint8(mete.Unavailable),
		"CLOCKS_DIFFER": answerClocksDiffer,
		"LATE":          answerLate,
		"EXTRA":         answerExtra,
		"BANNED":        answerBanned,
		"CONFLICT":      answerConflict,
		"UNRECORDED":    answerUnrecorded,

		// Headroom and fair shares.
		"LEVERAGE":             4,
		"NEVER_FOR_HEADROOM":   answerNeverForHeadroom,
		"LIMITED_FOR_HEADROOM": answerLimitedForHeadroom,
		"LIMITED_FOR_FAIRNESS": answerLimitedForFairness,

		// The books.
		"RECORD_LIFE":   mete.RecordLife.Microseconds(),
		"BOOK_TTL":      (mete.RecordLife + longest(mete.Month)).Milliseconds(),
		"LISTING_BYTES": listingBytes,
		"DIGEST_CHARS":  digestChars,
		"FILED_BYTES":   filedBytes,

		// A state is a checksum, its TTL's grain and six whole numbers: the most that
		// Redis keeps in 64 bytes. One that has a sorted set has a seventh.
		"STATE":            "'<BBI7I7I7I7I7I7'",
		"STATE_BYTES":      stateBytes,
		"LONG_STATE":       "'<BBI7I7I7I7I7I7I7'",
		"LONG_STATE_BYTES": 51,
		"CHECKSUM_MODULUS": checksumModulus,

		"TTL_STEP":  (time.Second / 4).Microseconds(),
		"MAX_GRAIN": 39,
		"KEEP_TTL":  "'keep'",
		"DELETE":    "'delete'",

		"MAX_USED":     int64(algo.MaxUsed),
		"MAX_WAIT":     int64(algo.MaxWait),
		"SMALL_STEP":   time.Second.Microseconds(), // a step of Redis's clock up to this far back is waited out
		"WRAP":         int64(1) << 52,             // of a log's running totals
		"MOST_TRIMMED": 16,                         // aged entries that one charge removes from a log
		"MOST_SWEPT":   "'1000'",                   // times of lapsed slots that one operation reads
	}
	for _, kind := range algo.Kinds() { // as in TOKEN_BUCKET
		names[strings.ToUpper(strings.ReplaceAll(kind.Name(), "-", "_"))] = kind
	}
	return names
}

var (
	includeLine  = regexp.MustCompile(`--include [\w/]+`)
	constantName = regexp.MustCompile(`\b[A-Z_]{4,}\b`)
)

// expand returns a Lua file with the files that it includes.
func expand(name string) string {
	text, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // the files are part of the binary
	}
	return includeLine.ReplaceAllStringFunc(string(text), func(line string) string {
		return expand(strings.TrimPrefix(line, "--include "))
	})
}

// assemble returns the whole script. A name that is not a constant, such as KEYS, stays.
func assemble() string {
	values := constants()
	return constantName.ReplaceAllStringFunc(expand("batch"), func(name string) string {
		value, isConstant := values[name]
		if !isConstant {
			return name
		}
		return fmt.Sprint(value)
	})
}

// once is a command that go-redis never sends again, whatever its options say.
// It would otherwise repeat a script whose reply was lost, and charge twice.
// Redirections are still followed: they mean that the script did not run.
type once struct{ *redis.StringCmd }

// NoRetry implements [redis.Cmder].
func (once) NoRetry() bool { return true }
