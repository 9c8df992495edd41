package broker

import (
	"testing"
	"time"
)

func TestOnlyInARushDoesAPullWaitToBeFilled(t *testing.T) {
	onFakeClock(t, "", func(r *rig) {
		r.segmentSize = 1 << 20 // A pull ends with its segment.
		r.restart("")
		r.send("orders", "old", "")
		r.ok(joining("c", "g", "", "orders:*"))
		offset := int64(0)
		pullAfter := func(sends int) time.Duration {
			for range sends {
				r.send("orders", "new", "")
			}
			start := time.Now()
			offset += int64(len(messagesOf(r.ok(waiting("g", "orders", offset)))))
			return time.Since(start)
		}
		equal(r, "the wait at a low rate", pullAfter(1), 0)
		r.send("orders", "early", "")
		time.Sleep(sampleMillis * time.Millisecond)
		r.broker.service.counts.delivered.Add(2 * rushRate * sampleMillis)
		equal(r, "the wait on a queue that is not growing", pullAfter(0), 0)
		equal(r, "the wait for a full answer", pullAfter(31), fillMillis*time.Millisecond)
		equal(r, "the wait with a full answer", pullAfter(32), 0)
		r.broker.service.counts.delivered.Add(rushRate * sampleMillis)
		time.Sleep(2 * sampleMillis * time.Millisecond)
		equal(r, "the wait at half the rate", pullAfter(1), 0)
		equal(r, "messages pulled", offset, 67)
	})
}
