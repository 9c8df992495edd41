package commitlog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestCopiesKeepTheirBodies(t *testing.T) {
	for seed := range uint64(5) {
		random, o := rand.New(rand.NewPCG(seed, 0)), options(vfs.NewCrashableMem())
		o.SegmentSize = 16 << 10
		l := must(Open(o))
		var bodies []string
		var offsets []int64
		for step := range 150 {
			switch random.IntN(25) {
			case 0:
				o.FS = killed(o.FS.(*vfs.MemFS))
				l = must(Open(o))
			case 1:
				check(l.Flush())
			}
			var b Batch
			stored := len(bodies)
			for range 1 + random.IntN(4) {
				if back := random.IntN(8); back > 0 && back <= stored {
					b.AddCopy(l.Queue("t", 0), must(l.NewReader().at(offsets[stored-back], back%2 == 0)), Marks{})
					bodies = append(bodies, bodies[stored-back])
				} else {
					bodies = append(bodies, fmt.Sprint(step, strings.Repeat("x", random.IntN(3000))))
					b.AddText(l.Queue("t", 0), []byte(bodies[len(bodies)-1]), 0, Marks{})
				}
			}
			check(l.Append(&b))
			for i := range b.Len() {
				offsets = append(offsets, b.Placed(i).LogOffset)
			}
		}
		wantContents(t, l, "t", bodies...)
		if size, whole := l.BytesFrom(0), len(strings.Join(bodies, "")); size > int64(whole)*3/4 {
			t.Errorf("seed %d: %d bytes hold bodies of %d", seed, size, whole)
		}
		var sizes []int
		must(l.NewReader().Scan(0, Nowhere, func(r *Record) bool { sizes = append(sizes, r.BodySize); return true }))
		if !slices.EqualFunc(sizes, bodies, func(size int, body string) bool { return size == len(body) }) {
			t.Errorf("seed %d: a scan gives the sizes %v", seed, sizes)
		}
		check(l.Flush())
		must(l.Drop(offsets[len(offsets)/2]))
		wantContents(t, l, "t", bodies[l.Queue("t", 0).First():]...)
	}
}

func TestBorrowedBodiesCountAgainstAReadsBytes(t *testing.T) {
	o := options(vfs.NewMem())
	o.SegmentSize = 1 << 20
	l := must(Open(o))
	first := must(l.NewReader().At(put(l, "t", strings.Repeat("x", 10_000)).LogOffset))
	var b Batch
	for range 32 {
		b.AddCopy(l.Queue("retry", 0), first, Marks{})
	}
	check(l.Append(&b))
	read := 0
	if next := must(l.NewReader().Read(l.Queue("retry", 0), 0, Selection{Count: 32, Bytes: 25_000}, func(*Record) { read++ })); next != 2 || read != 2 {
		t.Errorf("read %d, up to offset %d", read, next)
	}
}

func TestACopyGetsItsBodyIfTheSegmentEndsBeforeItIsStored(t *testing.T) {
	l, body := must(Open(options(vfs.NewMem()))), strings.Repeat("x", minBorrowed)
	var b Batch
	b.AddCopy(l.Queue("retry", 0), must(l.NewReader().ToCopy(put(l, "t", body).LogOffset)), Marks{})
	check(l.Append(&b))
	borrower := must(l.NewReader().ToCopy(b.Placed(0).LogOffset))
	if borrower.Body != nil {
		t.Error("a body was read although its copy can borrow it")
	}
	b.Truncate(0)
	b.AddText(l.Queue("dead", 0), []byte("before"), 0, Marks{})
	b.AddCopy(l.Queue("dead", 0), borrower, Marks{})
	b.AddText(l.Queue("dead", 0), []byte("after"), 0, Marks{})
	put(l, "t", strings.Repeat("y", int(l.SegmentSize())))
	check(l.Append(&b))
	check(l.Flush())
	if must(l.Drop(b.Placed(0).LogOffset)) == 0 {
		t.Fatal("the lender's segment is still there")
	}
	wantContents(t, l, "dead", "before", body, "after")
}

func TestACopyWhoseBodyRottedFailsAlone(t *testing.T) {
	l := must(Open(options(vfs.NewMem())))
	var copied, sent Batch
	lender := put(l, "t", strings.Repeat("x", minBorrowed)).LogOffset
	copied.AddCopy(l.Queue("retry", 0), must(l.NewReader().ToCopy(lender)), Marks{})
	check(l.Append(&copied))
	borrower := must(l.NewReader().ToCopy(copied.Placed(0).LogOffset))
	copied.Truncate(0)
	copied.AddCopy(l.Queue("dead", 0), borrower, Marks{})
	put(l, "t", strings.Repeat("y", int(l.SegmentSize())))
	must(l.active.file.WriteAt([]byte("rot"), lender-l.active.base()+minBorrowed))
	l.tail.blocks, l.tail.size = nil, 0

	check(l.startSegment())
	if _, err := l.NewReader().Read(l.Queue("retry", 0), 0, Selection{Count: 1, ToCopy: true}, func(*Record) {}); !errors.Is(err, ErrDamaged) {
		t.Errorf("a reader would copy it again and again: %v", err)
	}

	sent.AddText(l.Queue("other", 0), []byte("sent"), 0, Marks{})
	l.writing.Lock()
	results := make(chan error)
	for i, b := range []*Batch{&sent, &copied} {
		go func() { results <- l.Append(b) }()
		for joined := 0; joined <= i; runtime.Gosched() {
			l.convoys.mu.Lock()
			if l.convoys.open != nil {
				joined = len(l.convoys.open.batches)
			}
			l.convoys.mu.Unlock()
		}
	}
	l.writing.Unlock()
	if a, b := <-results, <-results; (a == nil) == (b == nil) || l.Err() != nil {
		t.Errorf("the appends gave %v and %v, and the log reports %v", a, b, l.Err())
	}
	wantContents(t, l, "other", "sent")
	wantContents(t, l, "dead")
}
