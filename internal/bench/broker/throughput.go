package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/mqtrace/mqtrace/internal/bench/load"
	"github.com/mqtrace/mqtrace/internal/bench/measure"
)

const rounds = 3

// withSides calls use with both servers warmed under a row's load.
func (b bench) withSides(ctx context.Context, row loadRow, own, other contender, use func(own, other *side) error) error {
	// The Java client has a compiler of its own to settle.
	least, most := b.Warmup/20, b.Warmup
	if row.java {
		least = b.Warmup / 2
	}
	if peer, isStock := other.(*stock); isStock && !peer.loaded {
		most, peer.loaded = 3*b.Warmup, true
	} else if isStock {
		if err := peer.deleteMessages(ctx); err != nil {
			return err
		}
	}
	theirs, err := startSide(ctx, other, row)
	if err != nil {
		return err
	}
	defer theirs.Close()
	if err := theirs.warm(ctx, least, most); err != nil {
		return fmt.Errorf("warm the peer: %w", err)
	}
	mine, err := startSide(ctx, own, row)
	if err != nil {
		return err
	}
	defer mine.Close()
	if err := other.aside(func() error { return mine.warm(ctx, least, least) }); err != nil {
		return fmt.Errorf("warm up: %w", err)
	}
	return use(mine, theirs)
}

func (b bench) throughput(ctx context.Context, row loadRow, peer *stock) error {
	command := "broker"
	if row.serve {
		command = "serve"
	}
	return b.withOurs(ctx, command, row.conf, func(o *ours) error {
		return b.withSides(ctx, row, o, peer, func(mine, theirs *side) error {
			if err := takeTurns(ctx, mine, theirs, rounds, b.Time/rounds); err != nil {
				return err
			}
			memory, err := measure.Read(o.pids...)
			if row.serve {
				err = errors.Join(err, load.AwaitConsumed(ctx, o.URL, mine.outcomes[rounds-1].Samples))
			}
			traceSize, traceErr := o.checkTraced(ctx, row.work, mine.total)
			if err := errors.Join(err, traceErr); err != nil {
				return err
			}
			b.report(row, mine, theirs)
			traceEach := float64(traceSize) / float64(mine.total)
			b.table.Note("mqtrace: %v; peak %.0f MB; %.1f B a message in the trace topic", mine, measure.Megabytes(memory.Peak), traceEach)
			b.table.Note("stock:   %v", theirs)
			if row.serve {
				b.goals.atMost("serve's peak memory at full load", measure.Megabytes(memory.Peak), 300, " MB")
			}
			if row.java {
				b.goals.atMost("The trace of a healthy message from the Java client", traceEach, 64, " B")
			}
			return nil
		})
	})
}

func (b bench) report(row loadRow, mine, theirs *side) {
	compare := func(label, unit string, figure func(outcome) float64) float64 {
		return b.table.CompareRounds(label, unit, mine.each(figure), theirs.each(figure))
	}
	if rate := compare(row.label, "messages/s", outcome.perSecond); row.rate > 0 {
		b.goals.atLeast(row.label+", rate", rate, row.rate, "x")
	}
	b.goals.atLeast(row.label+", per CPU-second", compare("", "per CPU-second", outcome.perCPUSecond), row.cpu, "x")
	if row.work.Storm {
		b.goals.atMost(row.label+", disk", compare("", "disk B each", outcome.diskEach), 0.5, "x")
	}
}

// tracingCost compares our broker with itself. The difference is small, so it takes more and shorter turns.
func (b bench) tracingCost(ctx context.Context) error {
	b.table = measure.NewTable(b.Out, "Our tracing on, beside off", "tracing off")
	cpuEach := func(o outcome) float64 { return 1e6 / o.perCPUSecond() }
	var err error
	for _, row := range loadRows() {
		if row.name != "send-128" && row.name != "send-1k" && row.name != "consume" && row.name != "connections" {
			continue
		}
		err = errors.Join(err, b.withOurs(ctx, "broker", "", func(on *ours) error {
			return b.withOurs(ctx, "broker", noTracing, func(off *ours) error {
				return b.withSides(ctx, row, on, off, func(mine, theirs *side) error {
					if err := takeTurns(ctx, mine, theirs, 15, b.Time/10); err != nil {
						return err
					}
					ratio := b.table.CompareRounds(row.label, "CPU µs each", mine.each(cpuEach), theirs.each(cpuEach))
					b.goals.atMost(row.label+", CPU with tracing over without", ratio, 1.15, "x")
					return nil
				})
			})
		}))
	}
	return err
}
