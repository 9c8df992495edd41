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
	// maxRecordSize is far above any real record, and bounds what a damaged size can claim.
	maxRecordSize = 256 << 20
	// usualSize holds most records, or several copies, which a consumer sends back one after another.
	usualSize = 3 << 10
)

// A source gives bytes of the log, from the tail or else from a file. They are valid until its next use.
type source struct {
	tail    *tail
	view    view
	chunk   []byte // the last read from a file
	chunkAt int64  // its log offset
	final   int64  // how much of it will not change
}

// fetch returns size bytes from the file, or fewer if it ends. From the tail it returns any number of whole records.
func (s *source) fetch(file io.ReaderAt, base, position, size int64) (data []byte, fromFile bool, err error) {
	written := s.tail.end.Load()
	if data = s.view.from(s.tail, base+position); data != nil {
		return data, false, nil
	}
	size = max(0, min(size, maxRecordSize))
	s.chunk = slices.Grow(s.chunk[:0], int(size))[:size]
	n, err := file.ReadAt(s.chunk, position)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	s.chunkAt, s.final = base+position, min(int64(n), written-base-position)
	return s.chunk[:n], true, err
}

// parseAt reads a record whose size can only be guessed.
func (s *source) parseAt(into *Record, file io.ReaderAt, base, position, guess int64) error {
	if skip := base + position - s.chunkAt; skip >= 0 && skip < s.final && into.parse(s.chunk[skip:s.final], base+position, true) {
		return nil
	}
	data, fromFile, err := s.fetch(file, base, position, guess)
	if fromFile && int64(len(data)) == guess && recordSize(data) > guess && recordSize(data) <= rocketmq.MaxFrameSize {
		data, fromFile, err = s.fetch(file, base, position, recordSize(data))
	}
	if into.parse(data, base+position, fromFile) {
		return nil
	}
	return cmp.Or(err, damagedAt(base+position))
}

func damagedAt(offset int64) error {
	return fmt.Errorf("the record at byte %d of %s is %w", uint32(offset), logName(offset), ErrDamaged)
}
