package commitlog

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestAppendsThatShareAWriteEachLearnTheirFate(t *testing.T) {
	const writers, each = 16, 200
	for _, synced := range []bool{false, true} {
		var writes atomic.Int64
		disk := vfs.NewCrashableMem()
		o := options(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind != errorfs.OpFileWriteAt || op.Offset == 0 {
				return nil
			}
			if runtime.Gosched(); writes.Add(1)%5 == 0 {
				return errorfs.ErrInjected
			}
			return nil
		})))
		o.SegmentSize, o.Sync = 64<<10, synced
		l := must(Open(o))
		var stored sync.Map // bodies by queue offset
		var running sync.WaitGroup
		for writer := range writers {
			running.Go(func() {
				var b Batch
				for i := range each {
					body := fmt.Sprint(writer, "-", i)
					b.Truncate(0)
					b.AddText(l.Queue("t", 0), []byte(body), 0, Marks{})
					if l.Append(&b) != nil {
						continue
					}
					if stored.Store(b.Placed(0).QueueOffset, body); string(must(l.NewReader().At(b.Placed(0).LogOffset)).Body) != body {
						t.Errorf("%s is not where it was placed", body)
					}
				}
			})
		}
		running.Wait()
		want := make([]string, l.Queue("t", 0).End())
		for offset, body := range stored.Range {
			want[offset.(int64)] = body.(string)
		}
		if len(want) == writers*each || writes.Load() >= writers*each {
			t.Errorf("%d appends worked, in %d writes; some should fail, and some share a write", len(want), writes.Load())
		}
		wantContents(t, l, "t", want...)
		o.FS = killed(disk)
		wantContents(t, must(Open(o)), "t", want...)
	}
}
