package broker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/mqtrace/mqtrace/internal/bench/load"
	"github.com/mqtrace/mqtrace/internal/bench/measure"
)

// large grows serve's folder tenfold, to see what grows with it, and then restarts on it.
func (b bench) large(ctx context.Context, o *ours) error {
	peer, err := b.startJaeger(ctx, b.Searched/10) // The whole would take it most of an hour.
	if err != nil {
		return err
	}
	defer peer.Close()
	generator, err := load.Start(ctx, o.broker, load.Work{Groups: 1, BodySize: 128})
	if err != nil {
		return err
	}
	defer generator.Close()
	var stored int64
	var samples []load.Sample
	for _, size := range []int64{b.Searched / 10, b.Searched} {
		b.table = measure.NewTable(b.Out, fmt.Sprintf("serve with %d messages of 128 B", size), "Jaeger")
		filled, err := generator.Send(size-stored, math.MaxInt64)
		if err = errors.Join(err, o.catchUp(ctx)); err != nil {
			return err
		}
		stored, samples = stored+filled.Acknowledged, append(samples, filled.Samples...)
		used, usedErr := measure.Read(o.pids...)
		disk, diskErr := measure.DiskUsed(o.store)
		if err := errors.Join(usedErr, diskErr); err != nil {
			return err
		}
		b.table.Alone("CPU so far", "µs each", float64(used.CPU.Microseconds())/float64(stored))
		b.table.Alone("Peak memory", "MB", measure.Megabytes(used.Peak))
		b.table.Alone("Disk, broker and store", "B each", float64(disk)/float64(stored))
		b.goals.atMost(fmt.Sprintf("serve's peak memory after %d messages", stored), measure.Megabytes(used.Peak), 300, " MB")
		rand.Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
		if err := b.lookups(ctx, o, peer, samples[:min(len(samples), 600)], stored); err != nil {
			return err
		}
	}
	return errors.Join(b.restart(ctx, o, "kill -9", 10, func() error { o.Kill(); return nil }), b.restart(ctx, o, "a stop", 2, o.Stop))
}

// lookups gives each face messages of its own, which nothing has asked for before.
func (b bench) lookups(ctx context.Context, o *ours, peer *jaeger, samples []load.Sample, stored int64) error {
	time.Sleep(b.Time) // The store compacts for a while after a load.
	viaAPI, page, command := b.faces(ctx, o)
	third := len(samples) / 3
	if err := b.besideJaeger(viaAPI, peer, samples[:third], stored); err != nil {
		return err
	}
	for i, through := range []face{page, command} {
		took, err := through.time(samples[(i+1)*third:][:third])
		if err != nil {
			return err
		}
		b.table.Alone(through.label, "ms, p50", milliseconds(took, 50))
		b.table.Alone("", "ms, p99", milliseconds(took, 99))
	}
	return load.AwaitConsumed(ctx, o.URL, samples)
}

func (b bench) restart(ctx context.Context, o *ours, after string, goalSeconds float64, end func() error) error {
	if err := end(); err != nil {
		return err
	}
	launched := time.Now()
	if err := errors.Join(o.Restart(ctx), o.greet(ctx, launched)); err != nil {
		return err
	}
	b.table.Alone("Launch to the first send, after "+after, "ms", measure.Milliseconds(o.firstSend))
	b.goals.atMost("A restart after "+after, o.firstSend.Seconds(), goalSeconds, " s")
	return nil
}
