package stats

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/prometheus/statsd_exporter/pkg/mapper"
	"go.yaml.in/yaml/v4"
)

// An object is a YAML mapping in a mapper file.
type object = map[string]any

// mapperFile is a statsd_exporter config, with its fields left open.
type mapperFile struct {
	Defaults object   `yaml:"defaults,omitempty"`
	Mappings []object `yaml:"mappings"`
}

// defaultMappings gives the names that envoyproxy/ratelimit has without a mapper
// file. A limit is labelled by its domain and its first two levels.
func defaultMappings(milliseconds bool) *mapper.MetricMapper {
	responseTime := object{
		"match": "ratelimit_server.*.response_time", "name": "ratelimit_service_response_time_seconds",
		"labels": object{"grpc_method": "$1"}, "observer_type": "histogram",
	}
	if !milliseconds {
		responseTime["scale"] = 0.001
	}
	file := mapperFile{Mappings: []object{responseTime, {
		"match": "ratelimit_server.*.total_requests", "name": "ratelimit_service_total_requests",
		"labels": object{"grpc_method": "$1"},
	}, {
		"match": "ratelimit.service.call.should_rate_limit.*", "name": "ratelimit_service_should_rate_limit_error",
		"labels": object{"err_type": "$1"}, "match_metric_type": "counter",
	}, {
		"match": `(?s)^ratelimit\.service\.rate_limit\.([^.]*)\.([^.]*)(?:\.([^.]*).*)?` +
			`\.(total_hits|within_limit|near_limit|over_limit|shadow_mode)$`,
		"match_type": "regex", "name": "ratelimit_service_rate_limit_$4",
		"labels": object{"domain": "$1", "key1": "$2", "key2": "$3"},
	}}}
	mappings, err := file.compile()
	if err != nil {
		panic(err) // they are constants
	}
	return mappings
}

func readMappings(path string) (*mapper.MetricMapper, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file mapperFile
	err = yaml.Unmarshal(text, &file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	modernise(file.Defaults)
	for _, mapping := range file.Mappings {
		modernise(mapping)
	}
	mappings, err := file.compile()
	if err == nil {
		err = checkTimer(mappings)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return mappings, nil
}

// checkTimer finds what the mapper accepts and the Prometheus client panics at,
// such as buckets that are out of order.
func checkTimer(mappings *mapper.MetricMapper) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", responseTimeStat, cause)
		}
	}()
	newTimer(mappings, responseTimeStat)
	return nil
}

func (f mapperFile) compile() (*mapper.MetricMapper, error) {
	text, err := yaml.Marshal(f)
	if err != nil {
		return nil, err
	}
	mappings := new(mapper.MetricMapper)
	return mappings, mappings.InitFromYAMLString(string(text))
}

var knownFields = []string{
	"action", "glob_disable_ordering", "help", "histogram_options", "honor_labels", "labels", "match",
	"match_metric_type", "match_type", "name", "observer_type", "scale", "summary_options", "ttl",
}

// modernise rewrites what statsd_exporter took until 0.31, and now refuses: older
// spellings, and fields that it does not know. Envoy Gateway's file has timer_type.
func modernise(fields object) {
	if fields["match_metric_type"] == "timer" {
		fields["match_metric_type"] = "observer"
	}
	if fields["timer_type"] != nil && fields["observer_type"] == nil {
		fields["observer_type"] = fields["timer_type"]
	}
	nest(fields, "buckets", "histogram_options")
	nest(fields, "quantiles", "summary_options")
	maps.DeleteFunc(fields, func(name string, _ any) bool { return !slices.Contains(knownFields, name) })
}

// nest copies a field into the options where it now belongs, unless they have it.
func nest(fields object, name, options string) {
	if fields[name] == nil {
		return
	}
	nested := object{name: fields[name]}
	given, _ := fields[options].(object)
	maps.Copy(nested, given)
	fields[options] = nested
}
