package lab

import (
	"bufio"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A logFormat is the lines that begin a log, and the pattern of the rest, in which
// ${name} stands for a [visit]'s field.
type logFormat struct {
	head, line string
}

var placeholder = regexp.MustCompile(`\$\{(.*?)\}`)

// readFormat reads a file of testdata/logs, whose last line is the pattern.
func readFormat(name string) logFormat {
	text := string(must(os.ReadFile(filepath.Join("testdata", "logs", name+".txt"))))
	last := strings.LastIndexByte(strings.TrimSpace(text), '\n') + 1
	return logFormat{head: text[:last], line: text[last:]}
}

// behind returns the format with a prefix on each line.
func (f logFormat) behind(prefix string) logFormat { return logFormat{line: prefix + f.line} }

// inDocker returns the format as Docker's json-file driver keeps it.
func (f logFormat) inDocker() logFormat {
	quoted := string(must(jsontext.AppendQuote(nil, f.line)))
	return logFormat{line: `{"log":` + quoted + `,"stream":"stdout","time":"${date}T${clock}.${milli}421733Z"}` + "\n"}
}

var agents = []string{
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1 Mobile/15E148 Safari/604.1",
	"Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
}

// A visit is one logged request.
type visit struct {
	at                  time.Time
	client              uint64
	method, path, query string
	status, size        int
}

func (v *visit) field(name string) string {
	agent := agents[v.client%uint64(len(agents))]
	switch name {
	case "stamp":
		return v.at.Format("02/Jan/2006:15:04:05 -0700")
	case "day":
		return v.at.Format("02/Jan/2006")
	case "date":
		return v.at.Format(time.DateOnly)
	case "clock":
		return v.at.Format(time.TimeOnly)
	case "milli":
		return v.at.Format(".000")[1:]
	case "unix":
		return strconv.FormatInt(v.at.Unix(), 10)
	case "client":
		return fmt.Sprintf("10.%d.%d.%d", byte(v.client>>16), byte(v.client>>8), byte(v.client))
	case "method":
		return v.method
	case "path":
		return v.path
	case "query":
		return v.query
	case "target":
		return v.path + "?" + v.query
	case "status":
		return strconv.Itoa(v.status)
	case "size":
		return strconv.Itoa(v.size)
	case "ms":
		return strconv.Itoa(10 + v.size%90)
	case "id":
		return fmt.Sprintf("%08x-7d1e-4b6a-9c3f-5e8a2b4d6f70", v.size)
	case "agent":
		return agent
	case "agent+":
		return strings.ReplaceAll(agent, " ", "+")
	case "agent%":
		return strings.ReplaceAll(agent, " ", "%20")
	}
	panic("a visit has no field " + name)
}

// writeLog makes a log of 500 requests a second, each up to two seconds out of
// order. Clients and paths follow Zipf's law or, if distinct, never repeat.
func writeLog(b *testing.B, format logFormat, lines int, distinct bool) string {
	file := must(os.Create(filepath.Join(b.TempDir(), "access.log")))
	out := bufio.NewWriterSize(file, 1<<20)
	must(out.WriteString(format.head))
	pieces := placeholder.Split(format.line, -1)
	names := placeholder.FindAllStringSubmatch(format.line, -1)
	random := rand.New(rand.NewPCG(1, 2))
	clients, pages := rand.NewZipf(random, 1.1, 10, 1_000_000), rand.NewZipf(random, 1.1, 2, 50_000)
	for i := range lines {
		client, page := clients.Uint64(), pages.Uint64()
		if distinct {
			client, page = uint64(i), uint64(i)
		}
		v := visit{
			at:     time.UnixMilli(1800000000_000 + int64(2*i-random.IntN(2000))).UTC(),
			client: client,
			method: "GET", path: fmt.Sprintf("/shop/items/%d/reviews", page), query: fmt.Sprint("page=", i%7),
			status: 200, size: random.IntN(50_000),
		}
		if i%50 == 0 {
			v.method, v.path, v.status = "POST", "/login", []int{200, 401}[random.IntN(2)]
		}
		for j, name := range names {
			must(out.WriteString(pieces[j]))
			must(out.WriteString(v.field(name[1])))
		}
		must(out.WriteString(pieces[len(names)]))
	}
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}
