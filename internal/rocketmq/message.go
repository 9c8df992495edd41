package rocketmq

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math"
	"net/netip"
)

// Stock RocketMQ's limits on a message.
const (
	MaxBodySize       = 4 << 20
	MaxPropertiesSize = math.MaxInt16
)

// Bits of Message.SysFlag.
const (
	FlagCompressed  = 0x1
	FlagHalf        = 0x4
	FlagCommitted   = 0x8
	TransactionMask = 0xC
	FlagZlib        = 0x300
	CodecMask       = 0x700

	flagBornHostV6  = 0x10
	flagStoreHostV6 = 0x20
)

const (
	magicShortTopic = 0xDAA320A7
	magicLongTopic  = 0xDAA320AB
	// MagicPrefix starts both. It follows the size in every stored message.
	MagicPrefix = "\xDA\xA3\x20"
)

// ErrBadMessage marks bytes that are no stored message.
var ErrBadMessage = errors.New("not a stored RocketMQ message")

// A Message is one stored copy, as a broker keeps it and a pull returns it:
//
//	int32 size | int32 magic | int32 body CRC | int32 queue id | int32 flag | int64 queue offset |
//	int64 log offset | int32 sysFlag | int64 born time | born host | int64 store time | store host |
//	int32 reconsume times | int64 half offset | int32 length, body | byte length, topic | int16 length, properties
//
// A host is 4 or 16 bytes of IP and an int32 port. Times are epoch milliseconds.
// A parsed Message's slices point into the bytes it came from.
type Message struct {
	QueueID     int32
	Flag        int32
	QueueOffset int64
	LogOffset   int64
	SysFlag     int32
	BornTime    int64
	BornHost    netip.AddrPort
	StoreTime   int64
	StoreHost   netip.AddrPort
	Reconsumes  int32
	HalfOffset  int64
	BodyCRC     uint32 // see BodyChecksum
	Body        []byte
	Topic       []byte
	Properties  Properties
}

// BodyChecksum is the value of Message.BodyCRC for a body.
func BodyChecksum(body []byte) uint32 { return crc32.ChecksumIEEE(body) & math.MaxInt32 }

// OffsetID returns the id that names this copy.
func (m *Message) OffsetID() OffsetID { return OffsetID{Host: m.StoreHost, Offset: m.LogOffset} }

// AppendTo appends m in its stored form. Topic and properties must be within their limits.
func (m *Message) AppendTo(dst []byte) []byte {
	be := binary.BigEndian
	sysFlag := m.SysFlag &^ (flagBornHostV6 | flagStoreHostV6)
	if isV6(m.BornHost) {
		sysFlag |= flagBornHostV6
	}
	if isV6(m.StoreHost) {
		sysFlag |= flagStoreHostV6
	}
	longTopic := len(m.Topic) > math.MaxInt8
	magic := uint32(magicShortTopic)
	if longTopic {
		magic = magicLongTopic
	}
	start := len(dst)
	dst = be.AppendUint32(dst, 0)
	dst = be.AppendUint32(dst, magic)
	dst = be.AppendUint32(dst, m.BodyCRC)
	dst = be.AppendUint32(dst, uint32(m.QueueID))
	dst = be.AppendUint32(dst, uint32(m.Flag))
	dst = be.AppendUint64(dst, uint64(m.QueueOffset))
	dst = be.AppendUint64(dst, uint64(m.LogOffset))
	dst = be.AppendUint32(dst, uint32(sysFlag))
	dst = appendHost(be.AppendUint64(dst, uint64(m.BornTime)), m.BornHost)
	dst = appendHost(be.AppendUint64(dst, uint64(m.StoreTime)), m.StoreHost)
	dst = be.AppendUint32(dst, uint32(m.Reconsumes))
	dst = be.AppendUint64(dst, uint64(m.HalfOffset))
	dst = append(be.AppendUint32(dst, uint32(len(m.Body))), m.Body...)
	if longTopic {
		dst = append(dst, byte(len(m.Topic)>>8))
	}
	dst = append(append(dst, byte(len(m.Topic))), m.Topic...)
	dst = append(be.AppendUint16(dst, uint16(len(m.Properties))), m.Properties...)
	be.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}

// Parse reads the first stored message of data into m and returns what follows it.
// It does not check BodyCRC.
func (m *Message) Parse(data []byte) (rest []byte, err error) {
	be, all := binary.BigEndian, cursor{rest: data}
	in := cursor{rest: all.take(int(all.int32()) - 4)}
	head := in.take(44)
	if in.short {
		return nil, fmt.Errorf("%w: %w", ErrBadMessage, errShort)
	}
	magic := be.Uint32(head)
	if magic != magicShortTopic && magic != magicLongTopic {
		return nil, fmt.Errorf("%w: its magic number is %#x", ErrBadMessage, magic)
	}
	m.BodyCRC, m.QueueID, m.Flag = be.Uint32(head[4:]), int32(be.Uint32(head[8:])), int32(be.Uint32(head[12:]))
	m.QueueOffset, m.LogOffset = int64(be.Uint64(head[16:])), int64(be.Uint64(head[24:]))
	m.SysFlag, m.BornTime = int32(be.Uint32(head[32:])), int64(be.Uint64(head[36:]))
	m.BornHost = in.host(m.SysFlag&flagBornHostV6 != 0)
	m.StoreTime = in.int64()
	m.StoreHost = in.host(m.SysFlag&flagStoreHostV6 != 0)
	m.Reconsumes = in.int32()
	m.HalfOffset = in.int64()
	m.Body = in.take(int(in.int32()))
	if magic == magicLongTopic {
		m.Topic = in.take(in.uint16())
	} else {
		m.Topic = in.take(in.uint8())
	}
	m.Properties = in.take(in.uint16())
	if in.short {
		return nil, fmt.Errorf("%w: %w", ErrBadMessage, errShort)
	}
	return all.rest, nil
}

// Messages yields the stored messages of a pull response, and ends at the first error.
// Each yielded Message is valid until the next.
func Messages(data []byte) iter.Seq2[*Message, error] {
	return parseAll(data, (*Message).Parse)
}

// BatchMembers yields the flag, body and properties of each message in a batch send's body:
//
//	int32 size | int32 0 | int32 0 | int32 flag | int32 length, body | int16 length, properties
func BatchMembers(body []byte) iter.Seq2[*Message, error] {
	return parseAll(body, func(m *Message, data []byte) ([]byte, error) {
		in := cursor{rest: data}
		in.take(12)
		m.Flag = in.int32()
		m.Body = in.take(int(in.int32()))
		m.Properties = in.take(in.uint16())
		if in.short {
			return nil, fmt.Errorf("a batch member is damaged: %w", errShort)
		}
		return in.rest, nil
	})
}

func parseAll(data []byte, parse func(*Message, []byte) ([]byte, error)) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		var m Message
		for rest := data; len(rest) > 0; {
			var err error
			if rest, err = parse(&m, rest); err != nil {
				yield(nil, err)
				return
			}
			if !yield(&m, nil) {
				return
			}
		}
	}
}
