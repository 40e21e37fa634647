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

// source is the one script that does everything, and digest its name in Redis.
var (
	source = assemble()
	digest = redis.NewScript(source).Hash()
)

// constants are written into the script as literals, since a local that a
// function refers to costs an allocation on every run.
var constants = map[string]any{
	"TOKEN_BUCKET": algo.TokenBucket, "LEAKY_BUCKET": algo.LeakyBucket, "FIXED_WINDOW": algo.FixedWindow,
	"SLIDING_COUNTER": algo.SlidingCounter, "SLIDING_LOG": algo.SlidingLog, "SLIDING_WINDOW": algo.SlidingWindow,
	"CONCURRENCY": algo.Concurrency, "RECORD": algo.Concurrency + 1,
	"FOLLOWS": opFollows, "HAS_RECORDS": opHasRecords, "STARTS_BAN": flagStartsBan, "FORGET": flagForget, "BANNED": answerBanned, "EXTRA": answerExtra, "CLOCKS_DIFFER": answerClocksDiffer,
	"ALLOWED": algo.Allowed, "UNAVAILABLE": uint8(mete.Unavailable), "LIMITED": algo.Limited, "NEVER": algo.Never,
	"MAX_USED": int64(algo.MaxUsed), "MAX_WAIT": int64(algo.MaxWait), "QUEUED": algo.Queued,
	"JUDGE": opJudge, "TAKE": opTake, "AMEND": opAmend, "RESET": opReset, "HAS_OPTIONS": opHasOptions, "MORE": opMore,
	"ANSWER": "'<Bddddd'",

	// A state is a checksum, its TTL's grain and six whole numbers: the most that
	// Redis keeps in 64 bytes. One that has a sorted set has a seventh.
	"STATE": "'<BBI7I7I7I7I7I7'", "STATE_BYTES": 44, "LONG_STATE": "'<BBI7I7I7I7I7I7I7'", "LONG_STATE_BYTES": 51,
	"TTL_STEP": (time.Second / 4).Microseconds(),
	// A step of Redis's clock up to this far back is waited out.
	"SMALL_STEP": time.Second.Microseconds(),
}

// expand returns a Lua file with the files that it includes.
func expand(name string) string {
	text, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // the files are part of the binary
	}
	return regexp.MustCompile(`--include \w+`).ReplaceAllStringFunc(string(text), func(line string) string {
		return expand(strings.TrimPrefix(line, "--include "))
	})
}

func assemble() string {
	return regexp.MustCompile(`\b[A-Z_]{4,}\b`).ReplaceAllStringFunc(expand("batch"), func(name string) string {
		if value, ok := constants[name]; ok {
			return fmt.Sprint(value)
		}
		return name
	})
}

// once is a command that go-redis never sends again, whatever its options say.
// It would otherwise repeat a script whose reply was lost, and charge twice.
// Redirections are still followed: they mean that the script did not run.
type once struct{ *redis.StringCmd }

// NoRetry implements [redis.Cmder].
func (once) NoRetry() bool { return true }
