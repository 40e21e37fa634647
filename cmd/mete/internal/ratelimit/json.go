package ratelimit

import (
	"errors"
	"io"
	"net/http"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mete/mete/cmd/mete/internal/door/envoy"
)

const maxJSON = 4 << 20 // as for a gRPC message

// jsonHandler takes the gRPC call as protobuf's JSON. It answers 200, 429, or 400
// for any error.
func jsonHandler(decide envoy.Decider) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, err := readJSON(http.MaxBytesReader(w, r.Body, maxJSON))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		response, err := decide(r.Context(), request)
		if err != nil {
			http.Error(w, status.Convert(err).Message(), http.StatusBadRequest)
			return
		}
		writeJSON(w, response)
	}
}

// readJSON returns a request in the wire format.
func readJSON(body io.Reader) ([]byte, error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	var request rls.RateLimitRequest
	if err := protojson.Unmarshal(text, &request); err != nil {
		return nil, err
	}
	return proto.Marshal(&request)
}

func writeJSON(w http.ResponseWriter, encoded []byte) {
	var response rls.RateLimitResponse
	decodeErr := proto.Unmarshal(encoded, &response)
	text, encodeErr := protojson.Marshal(&response)
	if err := errors.Join(decodeErr, encodeErr); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if response.OverallCode == rls.RateLimitResponse_OVER_LIMIT {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = w.Write(text) // the caller has gone
}
