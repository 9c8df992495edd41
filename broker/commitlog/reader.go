package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

const (
	// MaxScan is how many offsets one Read looks at.
	MaxScan = 1024
	// Records this close are fetched by one read, since copying the gap costs less than a system call.
	maxGap    = 8 << 10
	chunkSize = 256 << 10
)

// ErrNoRecord says that no readable record starts at an offset.
var ErrNoRecord = errors.New("no message is stored at that offset")

// A Reader holds the memory that one goroutine reads with.
type Reader struct {
	log     *Log
	records source
	lenders source
	whole   []byte // a record with the body that it borrows
	entries []byte
	picked  []pick
	hashes  []uint32
	record  Record
	warmed  byte // keeps the compiler from dropping warm
}

type pick struct {
	entry
	offset int64
}

// NewReader returns a Reader of l.
func (l *Log) NewReader() *Reader {
	return &Reader{log: l, records: source{tail: &l.tail}, lenders: source{tail: &l.tail}}
}

// A Selection limits a Read. The first wanted record is returned whatever its size.
type Selection struct {
	Count int
	Bytes int
	Tags  rocketmq.TagFilter
	// ToCopy says that the records only go to Batch.AddCopy, so Body and Stored may be left out.
	ToCopy bool
}

// Read visits the wanted records of q in [from, next). It may stop short of both the selection and
// the end of the queue, but not at from. If the error is ErrDamaged, the record at next is lost.
func (r *Reader) Read(q *Queue, from int64, want Selection, visit func(*Record)) (next int64, err error) {
	limit := min(q.End()-from, MaxScan)
	if limit <= 0 {
		return from, nil
	}
	if want.Tags == nil {
		limit = min(limit, int64(want.Count))
	}
	s, entries, err := r.find(q, from, int(limit))
	if err != nil {
		return from, err
	}
	next = r.pick(entries, from, want)
	if len(r.picked) == 0 {
		return next, nil
	}
	rest, size := r.picked, 0
	err = s.use(&r.log.files, func(file io.ReaderAt) (err error) {
		var data []byte // from start on
		var start int64
		var fromFile bool
		for ; len(rest) > 0; rest = rest[1:] {
			p, position := rest[0], int64(rest[0].position)
			if position < start || position+int64(p.size) > start+int64(len(data)) {
				if data, fromFile, err = r.records.fetch(file, s.base(), position, span(rest)); err != nil {
					return err
				}
				start = position
			}
			if r.record.parse(data[position-start:], s.base()+position, fromFile) {
				err = r.complete(file, s.base(), want.ToCopy)
			} else {
				err = damagedAt(s.base() + position)
			}
			if err != nil {
				return fmt.Errorf("offset %d of %s queue %d: %w", p.offset, q.Topic, q.ID, err)
			}
			if r.record.QueueOffset != p.offset || r.record.QueueID != q.ID || string(r.record.Topic) != q.Topic {
				return indexError(fmt.Errorf("offset %d of %s queue %d leads to another message", p.offset, q.Topic, q.ID))
			}
			if size += r.record.wholeSize(); size > want.Bytes && len(rest) < len(r.picked) { // An entry's size leaves out a borrowed body.
				next = p.offset
				break
			}
			if want.Tags == nil || want.Tags.Wants(string(r.record.Properties.Get(rocketmq.PropTags))) {
				visit(&r.record)
			}
		}
		return nil
	})
	if err != nil && s.doubt() { // The index may be what is damaged.
		want.Count -= len(r.picked) - len(rest)
		return r.Read(q, rest[0].offset, want, visit)
	} else if err != nil {
		return rest[0].offset, err
	}
	return next, nil
}

// pick chooses the entries to fetch, and returns the offset after the last one it looked at.
func (r *Reader) pick(entries []byte, from int64, want Selection) (next int64) {
	r.picked, r.hashes = r.picked[:0], r.hashes[:0]
	for _, tag := range want.Tags {
		r.hashes = append(r.hashes, hashTag([]byte(tag)))
	}
	next, size := from, 0
	for i := 0; i < len(entries)/entrySize && len(r.picked) < want.Count; i, next = i+1, next+1 {
		e := entryAt(entries, i)
		if want.Tags != nil && !slices.Contains(r.hashes, e.tagHash) {
			continue
		}
		if size += int(e.size); size > want.Bytes && len(r.picked) > 0 {
			break
		}
		r.picked = append(r.picked, pick{e, next})
	}
	return next
}

// span returns how many bytes one read of a file should fetch for the first picks.
func span(picks []pick) int64 {
	start, end := int64(picks[0].position), int64(picks[0].position)+int64(picks[0].size)
	for _, p := range picks[1:] {
		position := int64(p.position)
		if position < end || position > end+maxGap || position+int64(p.size) > start+chunkSize {
			break
		}
		end = position + int64(p.size)
	}
	return end - start
}

// At returns the record at a log offset that a client named, or ErrNoRecord.
func (r *Reader) At(offset int64) (*Record, error) { return r.at(offset, false) }

// ToCopy is At for a record that only goes to Batch.AddCopy, so Body and Stored may be left out.
func (r *Reader) ToCopy(offset int64) (*Record, error) { return r.at(offset, true) }

func (r *Reader) at(offset int64, toCopy bool) (*Record, error) {
	segments := r.log.allSegments()
	i, found := searchSegments(segments, offset)
	if !found {
		return nil, ErrNoRecord
	}
	s := segments[i]
	position := offset - s.base()
	if err := r.readAt(s, position, toCopy); errors.Is(err, ErrDamaged) {
		return nil, ErrNoRecord
	} else if err != nil {
		return nil, err
	}
	// A body can hold bytes that look like a record. Only the index knows where real ones start.
	q := r.log.queueOf(&r.record.Message)
	if q == nil || r.record.QueueOffset >= q.End() {
		return nil, ErrNoRecord
	}
	entries, side, err := r.entriesIn(s, q, r.record.QueueOffset, 1)
	if err != nil || side != 0 || int64(entryAt(entries, 0).position) != position {
		return nil, cmp.Or(err, ErrNoRecord)
	}
	return &r.record, nil
}

// readAt reads the record at a position of s, whose size is not known, into r.record.
func (r *Reader) readAt(s *segment, position int64, toCopy bool) error {
	return s.use(&r.log.files, func(file io.ReaderAt) error {
		if err := r.records.parseAt(&r.record, file, s.base(), position, usualSize); err != nil {
			return err
		}
		return r.complete(file, s.base(), toCopy)
	})
}

func searchSegments(segments []*segment, offset int64) (int, bool) {
	return slices.BinarySearchFunc(segments, offset>>positionBits, func(s *segment, number int64) int {
		return cmp.Compare(s.number, number)
	})
}

// StoreTime returns when the record at an offset below q.End was stored.
func (r *Reader) StoreTime(q *Queue, offset int64) (time int64, err error) {
	_, err = r.Read(q, offset, Selection{Count: 1}, func(record *Record) { time = record.StoreTime })
	return time, err
}

// Search returns the first offset of q that was stored at or after time, or q.End.
func (r *Reader) Search(q *Queue, time int64) (int64, error) {
	low, high := q.First(), q.End()
	for low < high {
		middle := (low + high) / 2
		stored, err := r.StoreTime(q, middle)
		if err != nil {
			return 0, err
		}
		if stored < time {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, nil
}
