package commitlog

import (
	"encoding/binary"
	"net/netip"
	"sync"

	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

// A Placement is where a message was stored.
type Placement struct {
	LogOffset   int64
	QueueOffset int64
}

// A Batch is messages to store with one write. The zero value is empty.
type Batch struct {
	bytes   []byte
	records []pending
	keys    []uint64 // hashes, record after record
	traced  bool
	lent    int // the size of the bodies that its records borrow
	loan    [loanSize]byte

	leads   convoy
	written sync.WaitGroup // while it follows in a convoy
	err     error          // of its own loans, or of that convoy
}

type pending struct {
	Placement
	queue            *Queue
	start            int
	firstKey, endKey int
	size             uint32
	tagHash          uint32
	progress         Progress
	lender           int64 // the log offset of the record whose body it borrows, or 0
	unnamed          bool
}

// Add copies m into the batch. It sets m's topic, queue and store host; Append sets offsets and time.
// The properties must be within their limit.
func (b *Batch) Add(q *Queue, m *rocketmq.Message, marks Marks) {
	be := binary.BigEndian
	m.Topic, m.QueueID, m.StoreHost = q.name, q.ID, q.host
	var flags uint16
	if marks.Traced {
		flags, b.traced = flagTraced, true
	}
	start := len(b.bytes)
	b.bytes = be.AppendUint16(be.AppendUint32(b.bytes, 0), flags)
	b.bytes = be.AppendUint64(be.AppendUint16(b.bytes, uint16(marks.Progress.Cursor)), uint64(marks.Progress.Position))
	b.bytes = m.AppendTo(b.bytes)
	r := pending{queue: q, start: start, size: uint32(len(b.bytes) - start), firstKey: len(b.keys), progress: marks.Progress}
	r.tagHash, b.keys = hashProperties(q, m.Properties, b.keys)
	r.endKey = len(b.keys)
	b.records = append(b.records, r)
}

// AddUnnamed is Add for a message without a unique id. It gets its own offset id for one.
func (b *Batch) AddUnnamed(q *Queue, m *rocketmq.Message, marks Marks) {
	var room [56]byte
	m.Properties = m.Properties.Add(rocketmq.PropUniqueKey, rocketmq.OffsetID{Host: q.host}.AppendTo(room[:0]))
	b.Add(q, m, marks)
	b.records[len(b.records)-1].unnamed = true
}

// AddText adds a message that the broker itself wrote.
func (b *Batch) AddText(q *Queue, text []byte, sysFlag int32, marks Marks) {
	b.Add(q, &rocketmq.Message{BornHost: q.host, SysFlag: sysFlag, Body: text, BodyCRC: rocketmq.BodyChecksum(text)}, marks)
}

// Len returns the number of messages.
func (b *Batch) Len() int { return len(b.records) }

// Traced reports whether the batch holds anything for the tracer.
func (b *Batch) Traced() bool { return b.traced }

// Size returns the most bytes that Append may write, or afterwards how many it did.
func (b *Batch) Size() int { return len(b.bytes) + b.lent }

// Truncate keeps the first n messages, and the batch's memory.
func (b *Batch) Truncate(n int) {
	if n < len(b.records) {
		b.bytes, b.keys, b.records = b.bytes[:b.records[n].start], b.keys[:b.records[n].firstKey], b.records[:n]
	}
	if n == 0 {
		b.traced, b.lent = false, 0
	}
}

// Placed returns where Append stored the i-th message.
func (b *Batch) Placed(i int) Placement { return b.records[i].Placement }

func (b *Batch) stamp(offset, synced, now int64, host netip.AddrPort) {
	for i := range b.records {
		r := &b.records[i]
		r.Placement = Placement{offset + int64(r.start), r.queue.next}
		r.queue.next++
		data := b.bytes[r.start : r.start+int(r.size)]
		rocketmq.Stamp(data[recordHeaderSize:], r.QueueOffset, r.LogOffset, now)
		if r.progress.Cursor == 0 {
			binary.BigEndian.PutUint64(data[8:], uint64(synced))
		}
		if r.unnamed { // Its id is the value of the last property.
			var room [56]byte
			id := rocketmq.OffsetID{Host: host, Offset: r.LogOffset}.AppendTo(room[:0])
			copy(data[len(data)-1-len(id):], id)
			b.keys[r.endKey-1] = hashKey(r.queue.topicHash, id)
		}
		binary.BigEndian.PutUint32(data, checksum(data[4:]))
	}
}
