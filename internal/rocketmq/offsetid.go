package rocketmq

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
)

// An OffsetID (RocketMQ's offsetMsgId) names one stored copy: the broker's address and a
// commit-log offset. The zero value is no id.
type OffsetID struct {
	Host   netip.AddrPort
	Offset int64
}

// ParseOffsetID reads 32 or 56 hex digits in either case. Most unique ids have those lengths too,
// so success does not prove that text is an offset id.
func ParseOffsetID(text string) (OffsetID, bool) {
	if len(text) != 32 && len(text) != 56 {
		return OffsetID{}, false
	}
	var raw [28]byte
	n, err := hex.Decode(raw[:], []byte(text))
	if err != nil || raw[n-12] != 0 || raw[n-11] != 0 { // a port has 16 bits
		return OffsetID{}, false
	}
	in := cursor{rest: raw[:n]}
	return OffsetID{Host: in.host(n == 28), Offset: in.int64()}, true
}

// IsZero reports whether id is no id.
func (id OffsetID) IsZero() bool { return !id.Host.IsValid() }

// AppendTo appends id as upper-case hex; the zero id appends nothing.
func (id OffsetID) AppendTo(dst []byte) []byte {
	if id.IsZero() {
		return dst
	}
	const digits = "0123456789ABCDEF"
	var raw [28]byte
	for _, b := range binary.BigEndian.AppendUint64(appendHost(raw[:0], id.Host), uint64(id.Offset)) {
		dst = append(dst, digits[b>>4], digits[b&0xF])
	}
	return dst
}

func (id OffsetID) String() string {
	var text [56]byte
	return string(id.AppendTo(text[:0]))
}

func isV6(host netip.AddrPort) bool { return host.Addr().Is6() && !host.Addr().Is4In6() }

func appendHost(dst []byte, host netip.AddrPort) []byte {
	ip := host.Addr().As16()
	if isV6(host) {
		dst = append(dst, ip[:]...)
	} else {
		dst = append(dst, ip[12:]...)
	}
	return binary.BigEndian.AppendUint32(dst, uint32(host.Port()))
}

func (c *cursor) host(v6 bool) netip.AddrPort {
	if v6 {
		ip, _ := netip.AddrFromSlice(c.take(16))
		return netip.AddrPortFrom(ip.Unmap(), uint16(c.int32()))
	}
	raw := c.take(8)
	if raw == nil {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw)), binary.BigEndian.Uint16(raw[6:]))
}
