package commitlog

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheTailIsBoundedAndLeavesAViewAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all tail
		var slow, quick view
		var held []byte
		const size = blockSize / 4
		for i := range int64(3 * tailSize / size) {
			written := bytes.Repeat([]byte{byte(i)}, size)
			copy(all.reserve(i*size, size, blockSize)[:size], written)
			if quick.from(&all, i*size) != nil {
				t.Fatalf("append %d shows before it is written", i)
			}
			if all.extend(size); i == 1 {
				held = slow.from(&all, size)
			}
			if !bytes.Equal(quick.from(&all, i*size), written) || all.size > tailSize {
				t.Fatalf("append %d does not read back from a tail of %d bytes", i, all.size)
			}
		}
		if !bytes.Equal(held, bytes.Repeat([]byte{1}, size)) || quick.from(&all, 0) != nil || quick.from(&all, 3*tailSize) != nil {
			t.Error("a view shows bytes of another offset")
		}
		time.Sleep(2 * tailTime)
		if all.shrink() || all.size != blockSize {
			t.Errorf("an idle tail holds %d bytes", all.size)
		}
	})
}
