package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

const (
	// maxInTransit bounds the memory of all large frames that are arriving, and of all answers that wait for their reader.
	maxInTransit = 256 << 20
	// At most maxLent connections read through a buffer of readBufferSize. Any more that are busy get a small one.
	maxLent         = 1024
	readBufferSize  = 64 << 10
	smallBufferSize = 2 << 10
	// maxReaders bounds the answers that are being filled with messages, and so are not yet counted as in transit.
	maxReaders = 16
	// maxAllHeld bounds the pulls that wait, of all connections.
	maxAllHeld = 500_000
	// sampleSize connections are enough to find a long-silent one among many.
	sampleSize = 256
)

var (
	errCrowded  = errors.New("maxConnections is reached, and its host has the most")
	errHoarding = errors.New("too many pulls are waiting, and it has the most")
	errSlow     = errors.New("the memory for frames in transit is used up, and it has held its part the longest")
)

// A crowd is all connections from outside, and what they share. When something runs out it closes
// the connection that is most to blame, so a newcomer is never kept out by those who came first.
type crowd struct {
	limit  int
	logger *slog.Logger

	inTransit, turns, lent, held, readers atomic.Int64
	nextReader                            chan struct{}
	buffers                               sync.Pool // of *rocketmq.FrameReader

	mu     sync.Mutex
	count  int
	byHost map[netip.Addr]map[*socket]struct{}
}

func newCrowd(limit int, logger *slog.Logger) *crowd {
	return &crowd{
		limit: limit, logger: logger, byHost: map[netip.Addr]map[*socket]struct{}{},
		nextReader: make(chan struct{}, maxReaders), buffers: sync.Pool{New: func() any { return rocketmq.NewFrameReader(nil, readBufferSize) }},
	}
}

func (c *crowd) complain(s *socket, why error) {
	c.logger.Warn("closing a connection", "peer", s.peer, "error", why)
}

func (c *crowd) join(s *socket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count >= c.limit {
		c.expel(c.idlest(), errCrowded)
	}
	host := s.peer.Addr()
	if c.byHost[host] == nil {
		c.byHost[host] = map[*socket]struct{}{}
	}
	s.heard.Store(c.turns.Add(1)) // Below every time: those that never spoke go first, and of them the oldest.
	c.byHost[host][s] = struct{}{}
	c.count++
}

// idlest returns a long-silent connection of the host that has the most.
func (c *crowd) idlest() (idlest *socket) {
	var most map[*socket]struct{}
	for _, sockets := range c.byHost {
		if len(sockets) > len(most) {
			most = sockets
		}
	}
	seen := 0
	for s := range most {
		if idlest == nil || s.heard.Load() < idlest.heard.Load() {
			idlest = s
		}
		if seen++; seen == sampleSize {
			break
		}
	}
	return idlest
}

func (c *crowd) leave(s *socket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(s)
}

func (c *crowd) remove(s *socket) {
	host := s.peer.Addr()
	if _, present := c.byHost[host][s]; present {
		c.count--
		if delete(c.byHost[host], s); len(c.byHost[host]) == 0 {
			delete(c.byHost, host)
		}
	}
}

func (c *crowd) expel(s *socket, why error) {
	c.remove(s)
	c.complain(s, why)
	_ = s.raw.Close()
}

// A claim is the memory that one direction of a connection holds.
type claim struct {
	bytes atomic.Int64
	turn  atomic.Int64 // when it began
}

// add changes a claim. It takes no lock while there is room.
func (c *crowd) add(to *claim, bytes int) {
	if bytes > 0 && to.bytes.Load() == 0 {
		to.turn.Store(c.turns.Add(1))
	}
	to.bytes.Add(int64(bytes))
	if c.inTransit.Add(int64(bytes)) > maxInTransit && bytes > 0 {
		c.makeRoom()
	}
}

// makeRoom closes the connections with the oldest claims. That of an honest peer lasts milliseconds.
func (c *crowd) makeRoom() {
	type holder struct {
		*socket
		bytes, turn int64
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var holders []holder
	var total int64
	for s := range c.all {
		for _, held := range []*claim{&s.reading, &s.writing} {
			if bytes := held.bytes.Load(); bytes > 0 {
				holders, total = append(holders, holder{s, bytes, held.turn.Load()}), total+bytes
			}
		}
	}
	if total <= maxInTransit { // Those that were closed have yet to let go.
		return
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(a.turn, b.turn) })
	for _, h := range holders {
		c.expel(h.socket, errSlow)
		if total -= h.bytes; total <= maxInTransit*7/8 { // Room for a while, since looking is costly.
			return
		}
	}
}

// countHeld notes how many pulls of s are waiting.
func (c *crowd) countHeld(s *socket, count int) {
	more := int64(count) - s.held.Swap(int64(count))
	if c.held.Add(more) <= maxAllHeld || more <= 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var hoarder *socket
	var total int64
	for each := range c.all {
		if total += each.held.Load(); hoarder == nil || each.held.Load() > hoarder.held.Load() {
			hoarder = each
		}
	}
	if total > maxAllHeld {
		c.expel(hoarder, errHoarding)
	}
}

func (c *crowd) all(yield func(*socket) bool) {
	for _, sockets := range c.byHost {
		for s := range sockets {
			if !yield(s) {
				return
			}
		}
	}
}

// isOverdrawn is true only while connections that were closed have yet to let go.
func (c *crowd) isOverdrawn() bool { return c.inTransit.Load() > maxInTransit*5/4 }

// isBusy reports whether startReading would wait.
func (c *crowd) isBusy() bool { return c.readers.Load() >= maxReaders || c.isOverdrawn() }

// startReading waits for a turn to fill an answer with messages. Unlike a channel alone, it takes no lock while one is free.
func (c *crowd) startReading() {
	if c.readers.Add(1) > maxReaders {
		<-c.nextReader
	}
	for c.isOverdrawn() {
		time.Sleep(time.Millisecond)
	}
}

func (c *crowd) stopReading() {
	if c.readers.Add(-1) >= maxReaders {
		c.nextReader <- struct{}{}
	}
}

// lend returns a reader of s's frames, and the function that takes it back.
func (c *crowd) lend(s *socket) (frames *rocketmq.FrameReader, takeBack func()) {
	pooled := c.lent.Add(1) <= maxLent
	if pooled {
		frames = c.buffers.Get().(*rocketmq.FrameReader)
	} else {
		c.lent.Add(-1)
		frames = rocketmq.NewFrameReader(nil, smallBufferSize)
	}
	frames.Reset(s)
	frames.Hold = func(bytes int) { c.add(&s.reading, bytes-int(s.reading.bytes.Load())) }
	return frames, func() {
		frames.Reset(nil)
		if frames.Hold = nil; pooled {
			c.buffers.Put(frames)
			c.lent.Add(-1)
		}
	}
}
