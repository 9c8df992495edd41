package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/mqtrace/mqtrace/internal/bench/load"
	"github.com/mqtrace/mqtrace/internal/bench/measure"
	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

const (
	// maxBurstBytes of bodies end a burst early, to keep the disk small.
	maxBurstBytes = 600 << 20
	warmupBurst   = 2 * time.Second
	// settledShare is the compiler's share of CPU time under which a JVM counts as warm.
	settledShare = 0.03
)

// A generator is the Go one or the Java client.
type generator interface {
	Send(messages int64, duration time.Duration) (load.Result, error)
	Close()
}

// A side is a server under a row's load.
type side struct {
	contender
	generator
	work     load.Work
	total    int64 // acknowledged, in the warm-up too
	outcomes []outcome
}

// An outcome is one burst of load, counted from an idle server until it has caught up.
type outcome struct {
	load.Result
	elapsed time.Duration
	usage
}

// usage is what has been used so far, or by a burst.
type usage struct {
	// cpu is the server's, less compilerCPU, which a JVM stops spending in the long run.
	cpu, compilerCPU, generatorCPU time.Duration
	disk, fromDisk                 int64
}

func (o outcome) perSecond() float64    { return float64(o.Acknowledged) / o.elapsed.Seconds() }
func (o outcome) perCPUSecond() float64 { return float64(o.Acknowledged) / o.cpu.Seconds() }
func (o outcome) diskEach() float64     { return float64(o.disk) / float64(o.Acknowledged) }
func (o outcome) compilerShare() float64 {
	return o.compilerCPU.Seconds() / (o.cpu + o.compilerCPU).Seconds()
}

func startSide(ctx context.Context, c contender, row loadRow) (s *side, err error) {
	s = &side{contender: c, work: row.work}
	if s.work.Name = row.name; row.java {
		s.generator, err = load.StartJava(ctx, filepath.Dir(c.base().store), c.base().nameServer, s.work)
	} else {
		s.generator, err = load.Start(ctx, c.base().broker, s.work)
	}
	return s, err
}

// warm applies load for at least one duration, and then until the server's compiler has settled or the other is over.
func (s *side) warm(ctx context.Context, least, most time.Duration) error {
	for start := time.Now(); ; {
		result, err := s.burst(ctx, min(least, warmupBurst))
		if spent := time.Since(start); err != nil || spent >= most || spent >= least && result.compilerShare() < settledShare {
			return err
		}
	}
}

func (s *side) burst(ctx context.Context, duration time.Duration) (outcome, error) {
	syscall.Sync() // So that no burst pays for an earlier one's writes.
	before, err := s.used()
	if err != nil {
		return outcome{}, err
	}
	start := time.Now()
	sent, err := s.Send(int64(maxBurstBytes/cmp.Or(s.work.BodySize, 1024)), duration)
	if s.total += sent.Acknowledged; err == nil {
		err = s.catchUp(ctx)
	}
	if err == nil && s.work.Backlog {
		evictErr := measure.Evict(s.base().store, s.base().pids[0])
		before, err = s.used()
		start = time.Now()
		err = errors.Join(evictErr, err, s.generator.(*load.Generator).Drain())
	}
	if err != nil {
		return outcome{}, err
	}
	elapsed := time.Since(start)
	after, err := s.used()
	return outcome{sent, elapsed, usage{
		after.cpu - before.cpu, after.compilerCPU - before.compilerCPU, after.generatorCPU - before.generatorCPU, after.disk - before.disk,
		after.fromDisk - before.fromDisk,
	}}, err
}

func (s *side) used() (usage, error) {
	server, serverErr := measure.Read(s.base().pids...)
	own, ownErr := measure.Read(os.Getpid())
	compiler, compilerErr := measure.CompilerCPU(s.base().pids[0])
	disk, err := measure.DiskUsed(s.base().store)
	return usage{server.CPU - compiler, compiler, own.CPU, disk, server.FromDisk}, errors.Join(serverErr, ownErr, compilerErr, err)
}

// takeTurns measures the two sides in turns, so that a change in the machine's speed touches both.
func takeTurns(ctx context.Context, a, b *side, rounds int, each time.Duration) error {
	for range rounds {
		for _, pair := range [][2]*side{{a, b}, {b, a}} {
			err := pair[1].aside(func() error {
				result, err := pair[0].burst(ctx, each)
				pair[0].outcomes = append(pair[0].outcomes, result)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return errors.Join(a.checkDead(ctx), b.checkDead(ctx))
}

func (s *side) checkDead(ctx context.Context) error {
	if !s.work.Storm {
		return nil
	}
	dead, err := s.base().queueEnd(ctx, rocketmq.DeadTopic(s.work.Group(0)), 0)
	if err == nil && dead != s.total {
		err = fmt.Errorf("the dead-letter queue holds %d of %d messages", dead, s.total)
	}
	return err
}

func (s *side) each(figure func(outcome) float64) (figures []float64) {
	for _, o := range s.outcomes {
		figures = append(figures, figure(o))
	}
	return figures
}

func (s *side) String() string {
	var all outcome
	for _, o := range s.outcomes {
		all.Acknowledged, all.Refused, all.Refusal = all.Acknowledged+o.Acknowledged, all.Refused+o.Refused, cmp.Or(all.Refusal, o.Refusal)
		all.elapsed, all.cpu, all.compilerCPU, all.generatorCPU = all.elapsed+o.elapsed, all.cpu+o.cpu, all.compilerCPU+o.compilerCPU, all.generatorCPU+o.generatorCPU
		all.fromDisk += o.fromDisk
	}
	text := fmt.Sprintf("%d in %.1f s; server %.2f cores", all.Acknowledged, all.elapsed.Seconds(), all.cpu.Seconds()/all.elapsed.Seconds())
	if _, inProcess := s.generator.(*load.Generator); inProcess {
		text += fmt.Sprintf(", generator %.2f", all.generatorCPU.Seconds()/all.elapsed.Seconds())
	}
	if memory, err := measure.Read(s.base().pids...); err == nil {
		text += fmt.Sprintf("; %.0f MB anonymous", measure.Megabytes(memory.Anonymous))
	}
	if s.work.Backlog {
		text += fmt.Sprintf("; %d B a message came from the disk", all.fromDisk/all.Acknowledged)
	}
	if all.compilerShare() > settledShare {
		text += fmt.Sprintf("; NOT WARM: compiling took %.0f%% of its CPU, which is not counted", 100*all.compilerShare())
	}
	if all.Refused > 0 {
		text += fmt.Sprintf("; %d REFUSED and not counted (%v)", all.Refused, all.Refusal)
	}
	return text
}
