package broker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/mqtrace/mqtrace/internal/bench/load"
	"github.com/mqtrace/mqtrace/internal/services"
)

const jaegerConfig = `
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines: {traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}}
  telemetry: {metrics: {level: none}}
extensions:
  jaeger_storage: {backends: {store: {badger: {directories: {keys: %[1]q, values: %[1]q}, ephemeral: false}}}}
  jaeger_query: {storage: {traces: store}, http: {endpoint: %[2]q}, grpc: {endpoint: %[3]q}}
receivers: {otlp: {protocols: {http: {endpoint: %[4]q}}}}
exporters: {jaeger_storage_exporter: {trace_storage: store}}
`

// jaeger is the peer for lookups: Jaeger on its embedded store, with three spans for each message.
type jaeger struct {
	*services.Process
	face
	unasked []load.Sample
}

func (b bench) startJaeger(ctx context.Context, messages int64) (*jaeger, error) {
	program, err := services.Installed("bin/jaeger")
	port, portErr := services.FreePorts(3)
	feeder, feederErr := b.BuildOTel(ctx)
	config, query, receiver := filepath.Join(b.Dir, "jaeger.yaml"), services.Loopback(port), services.Loopback(port+2)
	text := fmt.Appendf(nil, jaegerConfig, filepath.Join(b.Dir, "badger"), query, services.Loopback(port+1), receiver)
	if err := errors.Join(err, portErr, feederErr, os.WriteFile(config, text, 0o600)); err != nil {
		return nil, err
	}
	j := jaeger{face: face{label: "Jaeger", ask: func(id string) (string, error) {
		return fetch(ctx, "http://"+query+"/api/traces", url.Values{"service": {"shop"}, "tag": {"messaging.message.id:" + id}, "limit": {"1"}})
	}}}
	j.Process, err = services.Start(ctx, b.Dir, services.Command{
		Name: "jaeger", Args: []string{program, "--config", config}, Env: []string{"OTEL_TRACES_SAMPLER=always_off"}, Ready: services.Logged("Everything is ready"),
	})
	if err != nil {
		return nil, err
	}
	printed, err := services.Finish(ctx, feeder, "-otlp", receiver, "-messages", fmt.Sprint(messages))
	if err != nil {
		j.Close()
		return nil, err
	}
	for line := range strings.Lines(printed) {
		id, key, _ := strings.Cut(strings.TrimSpace(line), " ")
		j.unasked = append(j.unasked, load.Sample{ID: id, Key: key})
	}
	rand.Shuffle(len(j.unasked), func(a, b int) { j.unasked[a], j.unasked[b] = j.unasked[b], j.unasked[a] })
	return &j, nil
}

func (b bench) besideJaeger(viaAPI face, peer *jaeger, samples []load.Sample, stored int64) error {
	asked := min(len(samples), len(peer.unasked)/2) // The rest are for the next size.
	own, ownErr := viaAPI.time(samples)
	theirs, err := peer.time(peer.unasked[:asked])
	if err = errors.Join(ownErr, err); err != nil {
		return err
	}
	peer.unasked = peer.unasked[asked:]
	b.table.Compare(viaAPI.label, "ms, p50", milliseconds(own, 50), milliseconds(theirs, 50))
	b.table.Compare("", "ms, p99", milliseconds(own, 99), milliseconds(theirs, 99))
	b.table.Note("Jaeger holds %d messages", b.Searched/10)
	goal := fmt.Sprintf("%s among %d messages, p50", viaAPI.label, stored)
	b.goals.atMost(goal, milliseconds(own, 50), 0.8, " ms")
	b.goals.atMost(goal+" over Jaeger's", milliseconds(own, 50)/milliseconds(theirs, 50), 0.5, "x")
	return nil
}
