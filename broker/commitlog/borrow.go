package commitlog

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

// A message that is retried is stored again twice for each attempt. A copy in the same segment as
// an earlier one borrows its body, so the two are deleted together. In place of the body it holds:
//
//	uint32 position of the record that has the body | uint32 size of the body
const (
	loanSize = 8
	// minBorrowed is the least body that is worth a second read.
	minBorrowed = 128
)

// AddCopy is Add for a record that was read, with any change but to its body.
func (b *Batch) AddCopy(q *Queue, r *Record, marks Marks) {
	if !r.leftOut && (!r.lends || len(r.Body) < minBorrowed) {
		b.Add(q, &r.Message, marks)
		return
	}
	be, m, start := binary.BigEndian, r.Message, len(b.bytes)
	m.Body = be.AppendUint64(b.loan[:0], uint64(r.bodyAt)<<32|uint64(r.BodySize))
	b.Add(q, &m, marks)
	be.PutUint16(b.bytes[start+4:], be.Uint16(b.bytes[start+4:])|flagBorrows)
	b.records[len(b.records)-1].lender, b.lent = r.bodyAt, b.lent+r.BodySize
}

// settleLoans gives their bodies to the copies whose lender's segment has been closed since they were read.
func (l *Log) settleLoans(b *Batch) error {
	isLate := func(r pending) bool { return r.lender != 0 && r.lender < l.active.base() }
	if b.lent == 0 || !slices.ContainsFunc(b.records, isLate) {
		b.lent = 0
		return nil
	}
	be, reader := binary.BigEndian, l.NewReader()
	settled := make([]byte, 0, b.Size())
	for i := range b.records {
		r := &b.records[i]
		data, start := b.bytes[r.start:][:r.size], len(settled)
		if isLate(*r) {
			lender, err := reader.At(r.lender)
			if err != nil {
				return fmt.Errorf("read the body of a copy: %w", err)
			}
			var m rocketmq.Message
			_, _ = m.Parse(data[recordHeaderSize:]) // Add wrote it.
			m.Body = lender.Body
			be.PutUint16(data[4:], be.Uint16(data[4:])&^flagBorrows)
			settled = m.AppendTo(append(settled, data[:recordHeaderSize]...))
		} else {
			settled = append(settled, data...)
		}
		r.start, r.size = start, uint32(len(settled)-start)
	}
	b.bytes, b.lent = settled, 0
	return nil
}

// complete gives r.record its body, if it borrows one. A record that is only copied does without, if its copy can borrow too.
func (r *Reader) complete(file io.ReaderAt, base int64, toCopy bool) error {
	m := &r.record
	m.lends = r.log.tail.end.Load()>>positionBits == base>>positionBits
	if !m.leftOut || toCopy && m.lends {
		return nil
	}
	var lender Record
	if err := r.lenders.parseAt(&lender, file, base, m.bodyAt-base, int64(m.BodySize)+usualSize/4); err != nil {
		return err
	}
	m.Body, m.leftOut = lender.Body, false
	r.whole = m.AppendTo(r.whole[:0])
	m.Stored = r.whole
	return nil
}
