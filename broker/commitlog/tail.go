package commitlog

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// tailSize covers how far the tracer and consumers that keep up are behind at full load.
	tailSize  = 16 << 20
	blockSize = 1 << 20
	tailTime  = 2 * time.Second
)

// A tail is the end of the log in memory. Reading it takes no system call, no copy and no checksum.
type tail struct {
	end    atomic.Int64 // of what this run has written; no byte before it will change
	mu     sync.Mutex
	blocks []*block // oldest first
	size   int
}

// A block holds whole appends that follow each other. Its bytes do not change while it has a viewer.
type block struct {
	start   int64
	data    []byte
	begun   time.Time
	viewers int
}

func (b *block) end() int64 { return b.start + int64(len(b.data)) }

// reserve returns empty room for size bytes at offset. No reader sees them before extend.
// One goroutine at a time may call the two.
func (t *tail) reserve(offset int64, size, room int) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	var b *block
	if len(t.blocks) > 0 {
		b = t.blocks[len(t.blocks)-1]
	}
	if b == nil || b.end() != offset || len(b.data)+size > cap(b.data) {
		b = &block{start: offset, data: t.makeRoom(max(size, room)), begun: time.Now()}
		t.blocks, t.size = append(t.blocks, b), t.size+cap(b.data)
	}
	return b.data[len(b.data):]
}

func (t *tail) extend(size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.blocks[len(t.blocks)-1]
	b.data = b.data[:len(b.data)+size]
	t.end.Store(b.end())
}

func (t *tail) makeRoom(size int) (room []byte) {
	for len(t.blocks) > 0 && t.size+size > tailSize {
		if old := t.dropOldest(); old.viewers == 0 && cap(old.data) >= size {
			room = old.data[:0]
		}
	}
	if room == nil {
		room = make([]byte, 0, size)
	}
	return room
}

func (t *tail) dropOldest() *block {
	old := t.blocks[0]
	t.blocks, t.size = slices.Delete(t.blocks, 0, 1), t.size-cap(old.data)
	return old
}

// shrink gives up the blocks that have been full for a while, and reports whether more will follow.
func (t *tail) shrink() (more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.blocks) > 1 && time.Since(t.blocks[1].begun) > tailTime {
		t.dropOldest()
	}
	return len(t.blocks) > 1
}

// A view is one reader's hold on a block.
type view struct {
	block *block
	data  []byte
}

// from returns the log from offset to the end of some append, or nil if the tail lacks that.
// The bytes are valid until the next call, and must not be changed.
func (v *view) from(t *tail, offset int64) []byte {
	if v.block == nil || offset < v.block.start || offset >= v.block.start+int64(len(v.data)) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if v.block != nil {
			v.block.viewers--
		}
		i, _ := slices.BinarySearchFunc(t.blocks, offset+1, func(b *block, end int64) int { return cmp.Compare(b.end(), end) })
		if *v = (view{}); i == len(t.blocks) || offset < t.blocks[i].start {
			return nil
		}
		*v = view{t.blocks[i], slices.Clip(t.blocks[i].data)}
		v.block.viewers++
	}
	return v.data[offset-v.block.start:]
}
