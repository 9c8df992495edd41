package commitlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/cespare/xxhash/v2"

	"github.com/mqtrace/mqtrace/internal/rocketmq"
)

// A record:
//
//	uint32 CRC-32C of the rest | uint16 flags | uint16 cursor | int64 position | the stored message
//
// Without a cursor, the position is how much of the log was on disk when the record was written.
const (
	recordHeaderSize = 16
	sizedPrefix      = recordHeaderSize + 4 // a stored message starts with its size

	flagTraced  = 1
	flagBorrows = 2
)

// ErrDamaged marks bytes of the log or of an index that are not what was written.
var ErrDamaged = errors.New("damaged on disk")

func castagnoli() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) }

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli()) }

func hashTag(tag []byte) uint32 { return uint32(xxhash.Sum64(tag)) }

// A Cursor names a follower of the log. The numbers are stored; 1 to 256 are the delay levels.
type Cursor uint16

// The cursors that are no delay level.
const (
	TracerCursor   Cursor = 1000
	TopicsCursor   Cursor = 1001
	GroupsCursor   Cursor = 1002
	RunsCursor     Cursor = 1003
	SettingsCursor Cursor = 1020
)

// Progress moves a cursor. It is stored in the record that the follower's work produced,
// so that no crash can keep one without the other.
type Progress struct {
	Cursor   Cursor
	Position int64
}

// Marks are what a record holds beside its message. No client sees or sets them.
type Marks struct {
	Traced   bool
	Progress Progress
}

// A Record is a message that was read. It is valid until its Reader is used again.
type Record struct {
	rocketmq.Message
	Marks
	// Stored is the message as a pull returns it.
	Stored []byte
	// BodySize is known also where Body and Stored are left out.
	BodySize int

	size    uint32 // in the log
	bodyAt  int64  // the record that holds the body
	leftOut bool   // that is another, and was not read
	lends   bool   // that is in the segment being written
	synced  int64
}

// wholeSize is len(r.Stored), also where that is left out.
func (r *Record) wholeSize() int {
	if r.leftOut {
		return int(r.size) - recordHeaderSize - loanSize + r.BodySize
	}
	return len(r.Stored)
}

// recordSize returns the size that the record starting with prefix claims.
func recordSize(prefix []byte) int64 {
	return recordHeaderSize + int64(binary.BigEndian.Uint32(prefix[recordHeaderSize:]))
}

// parse reports whether data starts with the record that was written at offset. Only bytes from a file need a check.
func (r *Record) parse(data []byte, offset int64, check bool) bool {
	be := binary.BigEndian
	if len(data) < sizedPrefix || recordSize(data) > int64(len(data)) {
		return false
	}
	if data = data[:recordSize(data)]; check && be.Uint32(data) != checksum(data[4:]) {
		return false
	}
	flags := be.Uint16(data[4:])
	r.Traced, r.size = flags&flagTraced != 0, uint32(len(data))
	r.Progress = Progress{Cursor(be.Uint16(data[6:])), int64(be.Uint64(data[8:]))}
	if r.synced = 0; r.Progress.Cursor == 0 {
		r.synced, r.Progress.Position = r.Progress.Position, 0
	}
	r.Stored = data[recordHeaderSize:]
	if _, err := r.Parse(r.Stored); err != nil || r.LogOffset != offset {
		return false
	}
	r.bodyAt, r.BodySize, r.leftOut, r.lends = offset, len(r.Body), flags&flagBorrows != 0, false
	if !r.leftOut {
		return true
	}
	if len(r.Body) != loanSize {
		return false
	}
	r.bodyAt, r.BodySize = offset>>positionBits<<positionBits+int64(be.Uint32(r.Body)), int(be.Uint32(r.Body[4:]))
	r.Body, r.Stored = nil, nil
	return true
}
