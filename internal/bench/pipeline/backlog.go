package pipeline

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/mqtrace/mqtrace/internal/bench/load"
	"github.com/mqtrace/mqtrace/internal/bench/measure"
	"github.com/mqtrace/mqtrace/internal/services"
)

const ourDatabase = "mqtrace"

// A cost is what one side spent on the backlog.
type cost struct {
	own, clickHouse time.Duration // of CPU; ClickHouse's includes the merges that follow
	elapsed         time.Duration // of writing to ClickHouse
	bytes           int64         // on disk
}

// A drain is our side's cost in detail.
type drain struct {
	cost
	collector, sink measure.Usage
	kafka, compiler time.Duration // of CPU; the second is the part of the first that Kafka's JVM spent compiling
	visible         []time.Duration
	steady          float64 // messages/s, once the sink has made its tables and joined its group
}

// backlog has each side store the traces of r.Messages messages that one group consumed.
func (r rig) backlog(ctx context.Context) error {
	ours, err := r.drain(ctx)
	if err != nil {
		return err
	}
	bare, err := r.bareInserts(ctx)
	if err != nil {
		return fmt.Errorf("bare inserts: %w", err)
	}
	peer, err := r.exporter(ctx)
	if err != nil {
		return fmt.Errorf("the exporter: %w", err)
	}
	messages := float64(r.Messages)
	micros := func(cpu time.Duration) float64 { return float64(cpu.Microseconds()) / messages }
	const perMessage = "µs a message"
	table := measure.NewTable(r.Out, fmt.Sprintf("A backlog of %d messages", r.Messages), "OTel exporter")
	table.Compare("CPU of collector and sink", perMessage, micros(ours.own), micros(peer.own))
	table.Compare("The same, with Kafka's server", perMessage, micros(ours.own+ours.kafka), micros(peer.own))
	table.Note("collector %.2f, sink %.2f, each from its launch; Kafka %.2f, on a JVM just started",
		micros(ours.collector.CPU), micros(ours.sink.CPU), micros(ours.kafka))
	table.Compare("The same, less the JVM's compiler threads", perMessage, micros(ours.own+ours.kafka-ours.compiler), micros(peer.own))
	table.Compare("CPU of ClickHouse, merges included", perMessage, micros(ours.clickHouse), micros(peer.clickHouse))
	table.Compare("Collector, sink and ClickHouse", perMessage, micros(ours.own+ours.clickHouse), micros(peer.own+peer.clickHouse))
	table.Compare("All together", perMessage, micros(ours.own+ours.kafka+ours.clickHouse), micros(peer.own+peer.clickHouse))
	table.Compare("Disk, indexes included", "bytes a message", float64(ours.bytes)/messages, float64(peer.bytes)/messages)
	table.Compare("Into ClickHouse", "messages/s", messages/ours.elapsed.Seconds(), messages/peer.elapsed.Seconds())
	table.Alone("Peak memory of the collector", "MB", measure.Megabytes(ours.collector.Peak))
	table.Alone("Peak memory of the sink", "MB", measure.Megabytes(ours.sink.Peak))
	table.Alone("A send becomes visible in the API", "ms, p50", measure.Milliseconds(measure.Percentile(ours.visible, 50)))
	table.Alone("", "ms, max", measure.Milliseconds(measure.Percentile(ours.visible, 100)))
	table.Note("%d sends, one at a time", len(ours.visible))
	table = measure.NewTable(r.Out, "The same rows into the same tables", "bare inserts")
	table.Compare("The sink, from its launch", "messages/s", messages/ours.elapsed.Seconds(), messages/bare.Seconds())
	table.Compare("The sink, from its first insert", "messages/s", ours.steady, messages/bare.Seconds())
	return nil
}

// drain fills a broker, and then lets the collector and the sink work the backlog off, one after the other.
func (r rig) drain(ctx context.Context) (d drain, err error) {
	var servers services.Group
	defer func() {
		if servers.Close(); err != nil {
			err = fmt.Errorf("%w\n%s", err, servers.Tail())
		}
	}()
	start := func(args ...string) (*services.Server, error) {
		server, err := r.start(ctx, args...)
		if err == nil {
			servers = append(servers, server.Process)
		}
		return server, err
	}
	broker, nameServer, err := r.startBroker(ctx, "broker")
	if err != nil {
		return d, err
	}
	servers = append(servers, broker.Process)
	filled, err := load.Fill(ctx, nameServer, load.Work{Groups: 1, BodySize: 128}, r.Messages)
	if err != nil {
		return d, err
	}
	kafka, err := services.StartKafka(ctx, filepath.Join(r.Dir, "kafka"), services.KafkaConfig{JVMFlags: []string{"-Xmx1g", "-XX:-UseDynamicNumberOfCompilerThreads"}})
	if err != nil {
		return d, err
	}
	servers = append(servers, kafka.Nodes...)
	if err := errors.Join(awaitIdle(ctx, broker.PID()), awaitIdle(ctx, kafka.Nodes[0].PID())); err != nil {
		return d, err
	}

	kafkaAddrs, dsn := strings.Join(kafka.Addrs, ","), r.clickHouse.DSN(ourDatabase)
	compiledBefore, err := measure.CompilerCPU(kafka.Nodes[0].PID())
	if err != nil {
		return d, err
	}
	var collector, sink *services.Server
	used, err := cpuDuring(func() (err error) {
		if collector, err = start("collect", "--data", "collector", "--namesrv", nameServer, "--kafka", kafkaAddrs); err != nil {
			return err
		}
		if err := awaitIdle(ctx, collector.PID()); err != nil {
			return err
		}
		launched := time.Now()
		if sink, err = start("sink", "--kafka", kafkaAddrs, "--clickhouse", dsn); err != nil {
			return err
		}
		early, err := r.awaitRows(ctx, "events", 1)
		if err != nil {
			return err
		}
		flowing := time.Now()
		if err := r.awaitEvents(ctx); err != nil {
			return err
		}
		d.elapsed, d.steady = time.Since(launched), float64(r.Messages-early)/time.Since(flowing).Seconds()
		return awaitIdle(ctx, r.clickHousePID())
	}, r.clickHousePID(), kafka.Nodes[0].PID())
	if err != nil {
		return d, err
	}
	var errs [4]error
	d.compiler, errs[3] = measure.CompilerCPU(kafka.Nodes[0].PID())
	d.compiler -= compiledBefore
	d.collector, errs[0] = measure.Read(collector.PID())
	d.sink, errs[1] = measure.Read(sink.PID())
	d.bytes, errs[2] = r.stored(ctx, ourDatabase)
	d.own, d.clickHouse, d.kafka = d.collector.CPU+d.sink.CPU, used[0], used[1]
	if err := errors.Join(errs[:]...); err != nil {
		return d, err
	}

	query, err := start("query", "--clickhouse", dsn)
	if err != nil {
		return d, err
	}
	if err := load.AwaitConsumed(ctx, query.URL, filled.Samples[max(0, len(filled.Samples)-100):]); err != nil {
		return d, err
	}
	d.visible, err = load.TimeToVisible(ctx, nameServer, query.URL, r.Time, 10*time.Millisecond)
	return d, err
}

// awaitEvents returns once every message has both its terms and its event in ClickHouse.
func (r rig) awaitEvents(ctx context.Context) (err error) {
	if _, err = r.awaitRows(ctx, "terms", 2*r.Messages); err == nil {
		_, err = r.awaitRows(ctx, "events", r.Messages)
	}
	return err
}

// awaitRows's queries count as our side's work, so they are the cheapest there are.
func (r rig) awaitRows(ctx context.Context, table string, want int64) (rows int64, err error) {
	err = load.Await(ctx, "the sink to store the backlog", 200*time.Millisecond, func(ctx context.Context) (bool, error) {
		err := r.scan(ctx, "SELECT count() FROM "+ourDatabase+"."+table, &rows)
		return rows >= want, err
	})
	return rows, err
}

// exporter runs the peer.
func (r rig) exporter(ctx context.Context) (c cost, err error) {
	const database = "otel"
	program, err := r.BuildOTel(ctx)
	if err != nil {
		return c, err
	}
	used, err := cpuDuring(func() error {
		printed, err := services.Finish(ctx, program, "-clickhouse", r.clickHouse.Addrs[0], "-database", database, "-messages", fmt.Sprint(r.Messages))
		if err == nil {
			_, err = fmt.Sscan(printed, &c.own, &c.elapsed)
		}
		return errors.Join(err, awaitIdle(ctx, r.clickHousePID()))
	}, r.clickHousePID())
	if err != nil {
		return c, err
	}
	var spans int64
	if err := r.scan(ctx, "SELECT count() FROM "+database+".otel_traces", &spans); err != nil || spans != 3*r.Messages {
		return c, errors.Join(err, fmt.Errorf("it stored %d spans of %d", spans, 3*r.Messages))
	}
	c.clickHouse = used[0]
	c.bytes, err = r.stored(ctx, database)
	return c, err
}
