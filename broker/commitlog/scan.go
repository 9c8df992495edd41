package commitlog

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

// Scan visits all records in [from, to), in the order of the log, until visit returns false.
// It leaves out Body and Stored of a copy that borrows its body.
// next is where to go on: at the record that was turned down, and after ErrDamaged, past what is lost.
func (r *Reader) Scan(from, to int64, visit func(*Record) bool) (next int64, err error) {
	segments := r.log.allSegments()
	first, _ := searchSegments(segments, from)
	for _, s := range segments[first:] {
		size, err := r.log.sizeOf(s)
		if err != nil {
			return from, indexError(err)
		}
		start, end := max(from-s.base(), segmentHeaderSize), min(size, to-s.base())
		if start >= end {
			continue
		}
		reached := start
		err = s.use(&r.log.files, func(file io.ReaderAt) (err error) {
			if reached, err = r.scanFile(file, s.base(), start, end, visit); errors.Is(err, ErrDamaged) {
				sound, searchErr := r.nextSound(file, s.base(), reached, end, func(*Record) bool { return true })
				reached, err = max(reached, sound), cmp.Or(searchErr, err)
			}
			return err
		})
		if from = s.base() + reached; err != nil || reached < end {
			return from, err
		}
	}
	return to, nil
}

func (r *Reader) scanFile(file io.ReaderAt, base, position, end int64, visit func(*Record) bool) (reached int64, err error) {
	var data []byte
	var fromFile bool
	var warmed int64
	for position < end {
		need := int64(sizedPrefix)
		if len(data) >= sizedPrefix {
			need = max(need, recordSize(data))
		}
		if need > end-position {
			break
		}
		if need > int64(len(data)) {
			if data, fromFile, err = r.records.fetch(file, base, position, min(max(need, chunkSize), end-position)); err != nil {
				return position, err
			}
			if need > int64(len(data)) {
				break
			}
			continue
		}
		if position >= warmed && need < usualSize {
			warmed = position + r.warm(data)
		}
		if !r.record.parse(data, base+position, fromFile) {
			break
		}
		if !visit(&r.record) {
			return position, nil
		}
		position, data = position+need, data[need:]
	}
	if position < end {
		return position, damagedAt(base + position)
	}
	return position, nil
}

// warm brings the start of data into the processor's cache, and returns how much. Hopping from record to record would wait for memory at each.
func (r *Reader) warm(data []byte) int64 {
	size, sum := min(len(data), 64<<10), byte(0)
	for at := 0; at < size; at += 64 {
		sum += data[at]
	}
	r.warmed = sum
	return int64(size)
}

// nextSound returns the position of the first wanted record after a damaged one, or end.
func (r *Reader) nextSound(file io.ReaderAt, base, damaged, end int64, wanted func(*Record) bool) (int64, error) {
	magic, window := []byte(rocketmq.MagicPrefix), make([]byte, chunkSize)
	for from := damaged + 1 + sizedPrefix; from < end; from += int64(len(window) - len(magic) + 1) {
		n, err := file.ReadAt(window[:min(int64(len(window)), end-from)], from)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		for _, rest, found := bytes.Cut(window[:n], magic); found; _, rest, found = bytes.Cut(rest, magic) {
			position := from + int64(n-len(rest)-len(magic)) - sizedPrefix
			if err := r.records.parseAt(&r.record, file, base, position, usualSize); err == nil && wanted(&r.record) {
				return position, nil
			} else if err != nil && !errors.Is(err, ErrDamaged) {
				return 0, err
			}
		}
	}
	return end, nil
}
