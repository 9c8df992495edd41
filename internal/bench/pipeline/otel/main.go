// Otel is the benchmark's peer: it gives the OpenTelemetry ClickHouse exporter a trace of three spans for each
// message, and prints the nanoseconds of CPU and of wall time spent inside the exporter. Making the spans is
// not counted, and nothing is decoded from OTLP. It is a module of its own to keep its dependencies out of ours.
// With -otlp it sends the same spans to another peer instead.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"runtime"
	"syscall"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/clickhouseexporter"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/exportertest"
)

const messagesPerBatch = 100_000 / 3

func main() {
	addr := flag.String("clickhouse", "", "HOST:PORT of the native protocol")
	database := flag.String("database", "otel", "the database to fill")
	messages := flag.Int("messages", 0, "how many messages to trace")
	receiver := flag.String("otlp", "", "HOST:PORT of a receiver of OTLP over HTTP")
	flag.Parse()
	var err error
	if *receiver != "" {
		err = sendOTLP(context.Background(), *receiver, *messages)
	} else {
		err = run(context.Background(), *addr, *database, *messages)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, addr, database string, messages int) error {
	if addr == "" {
		return errors.New("give -clickhouse or -otlp")
	}
	factory := clickhouseexporter.NewFactory()
	config := factory.CreateDefaultConfig().(*clickhouseexporter.Config)
	config.Endpoint, config.Database = "tcp://"+addr, database
	config.QueueSettings, config.BackOffConfig.Enabled = configoptional.None[exporterhelper.QueueBatchConfig](), false
	config.TimeoutSettings.Timeout = time.Minute
	exporter, err := factory.CreateTraces(ctx, exportertest.NewNopSettings(factory.Type()), config)
	if err != nil {
		return err
	}
	if err := exporter.Start(ctx, componenttest.NewNopHost()); err != nil {
		return err
	}
	var cpu, wall time.Duration
	for first := 0; first < messages; first += messagesPerBatch {
		traces := newTraces(first, min(first+messagesPerBatch, messages))
		runtime.GC() // of our garbage, not the exporter's
		start, cpuAtStart := time.Now(), cpuTime()
		if err := exporter.ConsumeTraces(ctx, traces); err != nil {
			return err
		}
		cpu, wall = cpu+cpuTime()-cpuAtStart, wall+time.Since(start)
	}
	fmt.Println(int64(cpu), int64(wall))
	return exporter.Shutdown(ctx)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
