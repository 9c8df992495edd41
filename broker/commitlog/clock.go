package commitlog

import (
	"context"
	"math"
	"sync"
	"time"
)

// A clock follows the wall clock forward. When that is set back it keeps its own pace,
// so that store times stay in order and delays still end.
type clock struct {
	mu    sync.Mutex
	base  int64     // the reading at since
	since time.Time // for its monotonic part
	floor int64
}

func (c *clock) now() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read()
}

// tick returns the time, and makes every later reading greater.
func (c *clock) tick() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.read()
	c.floor = now + 1
	return now
}

// lead returns how far ticks have pushed the clock ahead.
func (c *clock) lead() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Duration(c.floor-c.steady()) * time.Millisecond
}

func (c *clock) read() int64 { return max(c.steady(), c.floor) }

func (c *clock) steady() int64 {
	wall := time.Now()
	steady := c.base + wall.Sub(c.since).Milliseconds()
	if wall.UnixMilli() > steady {
		c.base, c.since, steady = wall.UnixMilli(), wall, wall.UnixMilli()
	}
	return steady
}

// A Signal tells one goroutine that there is work, so that an idle broker never wakes.
type Signal chan struct{}

// NewSignal returns a Signal that has not been woken.
func NewSignal() Signal { return make(Signal, 1) }

// Wake never blocks.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits for a Wake, and then for more work to gather. It returns false once ctx has ended.
func (s Signal) Wait(ctx context.Context, gather time.Duration) bool {
	select {
	case <-s:
	case <-ctx.Done():
		return false
	}
	select {
	case <-time.After(gather):
		return true
	case <-ctx.Done():
		return false
	}
}

// Never is later than any time.
const Never = math.MaxInt64

// WhenDue calls work until ctx ends: at the time that it last returned, by Now, or once woken and more has had time to gather.
// After a failure it calls again in a second.
func (l *Log) WhenDue(ctx context.Context, woken Signal, gather time.Duration, work func() (due int64, err error), failed func(error)) {
	const maxSleep = 5 * time.Second // This bounds how late work is after the machine slept or its clock was set forward.
	for ctx.Err() == nil {
		var alarm <-chan time.Time
		if due, err := work(); err != nil {
			failed(err)
			alarm = time.After(time.Second)
		} else if due != Never {
			alarm = time.After(time.Duration(min(due-l.Now(), maxSleep.Milliseconds())) * time.Millisecond)
		}
		select {
		case <-alarm:
		case <-woken:
			time.Sleep(gather)
		case <-ctx.Done():
		}
	}
}
