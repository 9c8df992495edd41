package rocketmq

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sync"
)

// A frame:
//
//	int32 length of the rest | byte header format | 3 bytes header length | header | body

// MaxFrameSize is stock RocketMQ's limit on a frame.
const MaxFrameSize = 16 << 20

// maxHeaderSize is far above the largest properties, even with every byte escaped.
const maxHeaderSize = 1 << 20

// ErrBadFrame marks bytes that are no frame. The connection cannot be read further.
var ErrBadFrame = errors.New("not a RocketMQ frame")

// AppendFrame appends c to dst as one frame.
func (c *Command) AppendFrame(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0, 0, 0, 0, 0)
	if c.Format == BinaryHeader {
		dst = c.appendBinaryHeader(dst)
	} else {
		dst = c.appendJSONHeader(dst)
	}
	headerSize := len(dst) - start - 8
	binary.BigEndian.PutUint32(dst[start:], uint32(4+headerSize+len(c.Body)))
	binary.BigEndian.PutUint32(dst[start+4:], uint32(c.Format)<<24|uint32(headerSize))
	return append(dst, c.Body...)
}

// A FrameReader reads commands from a stream, without allocating for small ones.
type FrameReader struct {
	// Hold is told how many bytes the reader is about to hold beside its buffer, each time that changes.
	Hold   func(bytes int)
	stream *bufio.Reader
	large  *[]byte // a frame that does not fit the stream's buffer
	usual  pattern
}

// largeBuffers holds those of 1<<i bytes at i, up to MaxFrameSize.
var largeBuffers [25]sync.Pool

// NewFrameReader reads from r through a buffer of the given size.
func NewFrameReader(r io.Reader, bufferSize int) *FrameReader {
	return &FrameReader{Hold: func(int) {}, stream: bufio.NewReaderSize(r, bufferSize)}
}

// Reset makes r read another stream through the same buffer.
func (r *FrameReader) Reset(stream io.Reader) {
	r.Release()
	r.stream.Reset(stream)
	r.usual = pattern{}
}

// Await waits for the first byte of the next frame. After a timeout it may be called again.
func (r *FrameReader) Await() error {
	_, err := r.stream.Peek(1)
	return err
}

// HasFrame reports whether the next Read will return without waiting for the stream.
func (r *FrameReader) HasFrame() bool {
	if r.stream.Buffered() < 4 {
		return false
	}
	prefix, _ := r.stream.Peek(4)
	return int64(r.stream.Buffered()-4) >= int64(binary.BigEndian.Uint32(prefix))
}

// Read reads the next command into c. Its Body is valid until the next Read.
func (r *FrameReader) Read(c *Command) error {
	r.Release()
	prefix, err := r.stream.Peek(4)
	if err != nil {
		return err
	}
	length := binary.BigEndian.Uint32(prefix)
	if length < 4 || length > MaxFrameSize {
		return fmt.Errorf("%w: its length is %d, and the limit is %d", ErrBadFrame, length, MaxFrameSize)
	}
	frame, err := r.next(int(length))
	if err != nil {
		return err
	}
	if err := r.parse(c, frame); err != nil {
		return fmt.Errorf("%w: %w", ErrBadFrame, err)
	}
	return nil
}

// next returns the frame whose length prefix comes next, without that.
func (r *FrameReader) next(length int) ([]byte, error) {
	head, err := r.stream.Peek(min(4+length, r.stream.Size()))
	if err != nil {
		return nil, err
	}
	_, _ = r.stream.Discard(len(head))
	frame := head[4:]
	// Grow with what has arrived, so that a bare length claims no memory.
	for have := len(frame); have < length; have = len(frame) {
		size := min(length, 4*have)
		class := bits.Len(uint(size - 1))
		r.Hold(size)
		grown, _ := largeBuffers[class].Get().(*[]byte)
		if grown == nil {
			grown = new(make([]byte, 1<<class))
		}
		copy(*grown, frame)
		r.putBack()
		r.large, frame = grown, (*grown)[:size]
		if _, err := io.ReadFull(r.stream, frame[have:]); err != nil {
			return nil, err
		}
	}
	return frame, nil
}

// Shrink empties c, and keeps its memory unless a large header has grown that.
func (c *Command) Shrink() {
	if c.Reset(); cap(c.text) > 16<<10 {
		*c = Command{}
	}
}

// Release gives up the memory of a large frame, whose Body is then no longer valid. Read does that too.
func (r *FrameReader) Release() {
	if r.large != nil {
		r.putBack()
		r.Hold(0)
	}
}

func (r *FrameReader) putBack() {
	if r.large != nil {
		largeBuffers[bits.Len(uint(len(*r.large)-1))].Put(r.large)
		r.large = nil
	}
}

func (r *FrameReader) parse(c *Command, frame []byte) (err error) {
	c.Reset()
	headerEnd := 4 + int(binary.BigEndian.Uint32(frame)&0xFFFFFF)
	switch {
	case headerEnd > len(frame):
		return errors.New("its header is longer than the frame")
	case headerEnd > maxHeaderSize:
		return fmt.Errorf("its header is longer than %d bytes", maxHeaderSize)
	}
	format := HeaderFormat(frame[0])
	switch format {
	case JSONHeader:
		err = r.usual.parse(c, frame[4:headerEnd])
	case BinaryHeader:
		err = c.parseBinaryHeader(frame[4:headerEnd])
	default:
		err = fmt.Errorf("header format %d is unknown", format)
	}
	c.Format, c.Body = format, frame[headerEnd:]
	return err
}
